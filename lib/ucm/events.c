/*
 * UCX needs to hear of every unmap to keep its registration cache valid, and Open MPI warns if it
 * can't. Weft's correctness does not rest on being told, so any set of events is fine.
 */
#include "../loaded.h"
#include "open_mpi_4.h"

#include <ucm/api/ucm.h>

/* Open MPI calls this as it opens its UCX layer, before its collectives and windows. */
void ucm_set_external_event(int events) {
    (void)events;
    configure_open_mpi_4();
    /* Only Weft's libucc has it. UCC's own can't run on Weft. */
    const union {
        void* object;
        void (*function)(void);
    } offer = {find_loaded("libucc.so.1", "weft_offer_ucc")};
    if (offer.object != NULL)
        offer.function();
}

ucs_status_t ucm_test_events(int events) {
    (void)events;
    return UCS_OK;
}

ucs_status_t ucm_test_external_events(int events) {
    (void)events;
    return UCS_OK;
}

/* Runs inside the client's free() and munmap() hooks: it must never lock or allocate. */
void ucm_vm_munmap(void* address, size_t length) {
    (void)address;
    (void)length;
}
