/* The part of UCX's memory-event API that MPI libraries call. Weft installs no memory hooks. */
#ifndef WEFT_UCM_API_UCM_H
#define WEFT_UCM_API_UCM_H

#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

/** Changes to the address space, as bits of the `events` arguments below. */
typedef enum ucm_event_type {
    UCM_EVENT_NONE = 0,

    /* A call of the function with that name. */
    UCM_EVENT_MMAP = UCS_BIT(0),
    UCM_EVENT_MUNMAP = UCS_BIT(1),
    UCM_EVENT_MREMAP = UCS_BIT(2),
    UCM_EVENT_SHMAT = UCS_BIT(3),
    UCM_EVENT_SHMDT = UCS_BIT(4),
    UCM_EVENT_SBRK = UCS_BIT(5),
    UCM_EVENT_MADVISE = UCS_BIT(6),
    UCM_EVENT_BRK = UCS_BIT(7),

    /* Pages came or went, by any means. */
    UCM_EVENT_VM_MAPPED = UCS_BIT(16),
    UCM_EVENT_VM_UNMAPPED = UCS_BIT(17),

    /* Device memory came or went. */
    UCM_EVENT_MEM_TYPE_ALLOC = UCS_BIT(20),
    UCM_EVENT_MEM_TYPE_FREE = UCS_BIT(21),

    /* Options for UCX's event handlers. Weft ignores them. */
    UCM_EVENT_FLAG_NO_INSTALL = UCS_BIT(24),
    UCM_EVENT_FLAG_EXISTING_ALLOC = UCS_BIT(25)
} ucm_event_type_t;

/** Says that the caller will report these events itself. Weft does not depend on that. */
void ucm_set_external_event(int events);

/** Asks whether the library stays correct across these events. Always UCS_OK. */
ucs_status_t ucm_test_events(int events);

/** The same for events that the caller reports. Always UCS_OK. */
ucs_status_t ucm_test_external_events(int events);

/** Reports that a range is being unmapped. Safe inside free(): it neither locks nor allocates. */
void ucm_vm_munmap(void* address, size_t length);

END_C_DECLS

#endif
