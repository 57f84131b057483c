/*
 * The transport interface, for modules that Weft finds at run time. A module needs this header
 * alone, and links nothing of Weft's.
 *
 * A port is one worker's presence on the transport. A channel joins two ports, or a port to itself,
 * both ways, reliably and in order. One thread uses a port and its channels at a time. No call may
 * wait for a peer's program, and each `reason` is a text for people that lasts until the next call.
 */
#ifndef WEFT_WEFT_TRANSPORT_H
#define WEFT_WEFT_TRANSPORT_H

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/** Each version only adds members at the ends of structs, and Weft goes on loading earlier ones. */
#define WEFT_TRANSPORT_VERSION 2

#define WEFT_TRANSPORT_LEAST_MAX_MESSAGE 512
#define WEFT_TRANSPORT_MAX_ADDRESS 256

/** The module defines it. */
typedef struct weft_port weft_port_t;

/** The module embeds it, zeroed, in its own record of a channel, which its port owns. */
typedef struct weft_channel {
    void* owner; /**< Weft's. */
} weft_channel_t;

/** What a peer may do to registered memory. */
enum { WEFT_REMOTE_READ = 1, WEFT_REMOTE_WRITE = 2 };

/** Names registered memory, for its owner and for peers. Only the module looks inside. */
typedef struct weft_memory_key {
    uint64_t words[2];
} weft_memory_key_t;

/** One read or write of a peer's registered memory. Weft keeps it in place until it has ended. */
typedef struct weft_transfer {
    unsigned access;  /**< WEFT_REMOTE_READ fills `local`; WEFT_REMOTE_WRITE only reads it. */
    void* local;      /**< Host memory, which need not be registered. */
    uint64_t address; /**< Of the first remote byte, as the peer's own pointer to it. */
    size_t length;    /**< At least one, and with no upper limit. */
    weft_memory_key_t key;
    void* handle; /**< The module's. */
} weft_transfer_t;

/**
 * What progress delivers to. `on_message` and `on_failure` may connect, reserve, commit and make
 * the calls of remote memory. If one returns zero, Weft has not taken the event: offer it again in
 * a later progress, before any other message or failure of that channel.
 */
typedef struct weft_receiver {
    void* context;

    /** `from` may be new, if the peer connected first. The bytes need to last only for the call. */
    int (*on_message)(void* context, weft_channel_t* from, const void* message, size_t size);

    /**
     * The remote port is gone, and all that it sent has been delivered. Once Weft has taken this,
     * free the channel. The status is UCS_ERR_CONNECTION_RESET, unless the module knows better.
     */
    int (*on_failure)(void* context, weft_channel_t* channel, ucs_status_t status);

    /**
     * Version 2. Ends a transfer that gave UCS_INPROGRESS, with a status as `transfer` describes.
     * It calls nothing of the module's, and Weft always takes it.
     */
    void (*on_completion)(void* context, weft_transfer_t* transfer, ucs_status_t status);
} weft_receiver_t;

typedef struct weft_transport {
    unsigned version; /**< WEFT_TRANSPORT_VERSION. */
    int on_host;      /**< It reaches this host only. */

    /** A peer gets the transport of the lowest latency that reaches it. */
    double latency;   /**< In seconds, for a short message. */
    double bandwidth; /**< In bytes a second. */

    size_t max_message;  /**< At least WEFT_TRANSPORT_LEAST_MAX_MESSAGE. */
    size_t address_size; /**< From 1 to WEFT_TRANSPORT_MAX_ADDRESS. */

    /** Makes a port, and writes all that a peer needs to connect. Several threads may call it. */
    ucs_status_t (*open)(weft_port_t** port, void* address, const char** reason);

    /** Frees the port and its channels. Its peers then get a failure. */
    void (*close)(weft_port_t* port);

    /**
     * Gives the channel to a remote port: always the same one, whichever side connected first. It
     * fails if that port is out of reach, and Weft then tries its next transport.
     */
    ucs_status_t (*connect)(weft_port_t* port, const void* address, weft_channel_t** channel,
                            const char** reason);

    /**
     * Gives room for one message, or NULL while the channel is full or failing. It is committed,
     * perhaps shortened, before the port reserves again or progresses. From then on the message
     * arrives, even if this side never calls progress again, or exits.
     */
    void* (*reserve)(weft_channel_t* channel, size_t size);
    void (*commit)(weft_channel_t* channel, size_t size);

    /** Delivers a bounded number of events, and returns how many. Every ucp progress calls it. */
    unsigned (*progress)(weft_port_t* port, const weft_receiver_t* receiver);

    /**
     * For a worker that sleeps. `arm` returns zero if progress has something to deliver. Otherwise
     * the descriptor is quiet until it has.
     */
    int (*event_fd)(weft_port_t* port);
    int (*arm)(weft_port_t* port);

    /*
     * Version 2: remote memory, for large messages, puts and gets. Set all five members, or none.
     */

    /** From this many bytes, the receiver reads a message from the sender's buffer. */
    size_t read_from;

    /**
     * Opens host memory to the peers of every port of this process, for the `access` bits given.
     * The range is not empty, has any alignment, and may overlap others. Weft registers each large
     * message too, for reading. After an error, the bytes go as messages. Several threads may call
     * this and `deregister_memory`, at any time.
     */
    ucs_status_t (*register_memory)(void* base, size_t length, unsigned access,
                                    weft_memory_key_t* key);

    /**
     * Called once for each registration; the memory may then be reused. A transfer that begins
     * later is refused, even if the range has been registered again. A read that is under way
     * fails, or gives only bytes from before this call.
     */
    void (*deregister_memory)(const weft_memory_key_t* key);

    /**
     * Reads or writes the memory of the channel's peer, which need not call progress. Transfers
     * have no order among themselves or with messages. The result is one of:
     *
     * - UCS_OK: the bytes are in place at their destination, where every later access sees them.
     * - UCS_INPROGRESS: progress will call `on_completion`, with UCS_OK or an error. By then the
     *   module has finished with `local`.
     * - UCS_ERR_NO_RESOURCE, only from this call: nothing has happened, and there is no room now.
     * - UCS_ERR_INVALID_ADDR: refused, as the key is deregistered, is not that process's, or does
     *   not cover the range and the access. If that was so at the start, no byte has changed. The
     *   channel and its other transfers go on.
     * - Another error. If this call returns it, Weft sends the bytes as messages, so report here
     *   that a peer's memory is out of reach. In a completion, it fails a put or a get.
     */
    ucs_status_t (*transfer)(weft_channel_t* channel, weft_transfer_t* transfer);

    /**
     * Ends a transfer that is in progress, with no completion. On return nothing touches `local`,
     * so this may wait for the device. Weft cancels what is left on a channel before it takes the
     * channel's failure or closes the port.
     */
    void (*cancel)(weft_channel_t* channel, weft_transfer_t* transfer);
} weft_transport_t;

/**
 * The one function that a module exports. Weft calls it for each context, and the result must last
 * as long as the process. It returns NULL if the transport can't work on this host.
 */
__attribute__((visibility("default"))) const weft_transport_t*
weft_transport_load(const char** reason);

END_C_DECLS

#endif
