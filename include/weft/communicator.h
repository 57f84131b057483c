/*
 * Weft's collectives for a runtime that has ranks and messages of its own, such as an MPI library.
 * Threads may use different communicators at once.
 */
#ifndef WEFT_WEFT_COMMUNICATOR_H
#define WEFT_WEFT_COMMUNICATOR_H

#include <ucp/api/ucp.h>
#include <weft/collective.h>

BEGIN_C_DECLS

/** It holds the settings, and bounds the shared memory of its communicators. */
typedef struct weft_engine* weft_engine_h;
typedef struct weft_communicator* weft_communicator_h;

/**
 * The runtime's messages among the ranks of one communicator, a rank's to itself included. They
 * match in order, and never with any others. Each function gets the communicator's `context`.
 */
typedef struct weft_messenger {
    /** Each returns null if it is done, a request, or an error as UCS_STATUS_PTR() makes it. */
    ucs_status_ptr_t (*send)(void* context, uint32_t rank, const void* data, size_t size);
    ucs_status_ptr_t (*receive)(void* context, uint32_t rank, void* data, size_t capacity);

    /** UCS_INPROGRESS; or the request's status, and then it is freed. It need not poll. */
    ucs_status_t (*test)(void* context, void* request);

    /** Makes a request end soon, whether or not its peer ever posts the other half. */
    void (*cancel)(void* context, void* request);

    /** Moves all the runtime's traffic. Only weft_communicator_run() calls it. */
    void (*progress)(void* context);

    /**
     * An error if the rank will send no more, or any rank has revoked the communicator. It is asked
     * now and then about a rank that is awaited.
     */
    ucs_status_t (*check)(void* context, uint32_t rank);

    /** Tells all other ranks that a collective has failed here. */
    void (*revoke)(void* context, ucs_status_t status);
} weft_messenger_t;

/** `processes_on_host` is the job's number of them, as far as it is known. */
ucs_status_t weft_engine_create(const ucp_config_t* config, size_t processes_on_host,
                                weft_engine_h* engine_p);

/** Its communicators may outlast it. */
void weft_engine_destroy(weft_engine_h engine);

/** It tells no other rank, and takes no shared memory yet. `messenger` must outlast it. */
ucs_status_t weft_communicator_create(weft_engine_h engine, uint32_t rank, uint32_t size,
                                      const weft_messenger_t* messenger, void* context,
                                      weft_communicator_h* communicator_p);

/** It waits for no other rank. No collective may be under way on it. */
void weft_communicator_destroy(weft_communicator_h communicator);

/*
 * A communicator runs one collective at a time, and all ranks run the same ones in the same order.
 * Wrong arguments fail only the call. UCS_ERR_MESSAGE_TRUNCATED means that a block was longer than
 * its place. After any other error, every later collective fails too.
 */

/** Returns when the collective has ended. */
ucs_status_t weft_communicator_run(weft_communicator_h communicator,
                                   const weft_collective_t* collective);

/** Both give UCS_INPROGRESS until the collective has ended. It moves only inside them. */
ucs_status_t weft_communicator_start(weft_communicator_h communicator,
                                     const weft_collective_t* collective);
ucs_status_t weft_communicator_test(weft_communicator_h communicator);

/**
 * For a rank that can't take part in the next collective: it fails the communicator, so that the
 * others don't wait. `status` is an error.
 */
void weft_communicator_fail(weft_communicator_h communicator, ucs_status_t status);

END_C_DECLS

#endif
