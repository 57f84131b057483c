/* Workers: creation, addresses, progress, ordering and sleeping. */
#ifndef WEFT_UCP_API_UCP_WORKER_H
#define WEFT_UCP_API_UCP_WORKER_H

#include <ucp/api/ucp_request.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

BEGIN_C_DECLS

/* Creation */

enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK = UCS_BIT(1),
    UCP_WORKER_PARAM_FIELD_EVENTS = UCS_BIT(2),
    UCP_WORKER_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD = UCS_BIT(4),
    UCP_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_WORKER_PARAM_FIELD_NAME = UCS_BIT(6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID = UCS_BIT(8)
};

typedef enum {
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0) /**< No effect: leaks are never reported. */
} ucp_worker_flags_t;

/** What must wake a sleeping worker. It may also wake for other reasons. */
typedef enum ucp_wakeup_event_types {
    UCP_WAKEUP_RMA = UCS_BIT(0),      /**< A put or get completes. */
    UCP_WAKEUP_AMO = UCS_BIT(1),      /**< An atomic completes. */
    UCP_WAKEUP_TAG_SEND = UCS_BIT(2), /**< A tagged send completes. */
    UCP_WAKEUP_TAG_RECV = UCS_BIT(3), /**< A tagged message arrives. */
    UCP_WAKEUP_TX = UCS_BIT(10),      /**< Any outgoing operation completes. */
    UCP_WAKEUP_RX = UCS_BIT(11),      /**< Anything arrives. */
    UCP_WAKEUP_EDGE = UCS_BIT(16)     /**< Signal only new events, not those already waiting. */
} ucp_wakeup_event_t;

/** Input of ucp_worker_create(). Every field is optional. */
typedef struct ucp_worker_params {
    uint64_t field_mask;           /**< Bits of enum ucp_worker_params_field. */
    ucs_thread_mode_t thread_mode; /**< UCS_THREAD_MODE_SINGLE by default. */
    ucs_cpu_set_t cpu_mask;        /**< Hint: the CPUs that the worker will run on. */
    unsigned events;               /**< Bits of ucp_wakeup_event_t; all kinds by default. */
    void* user_data;               /**< The epoll data of events reported through `event_fd`. */
    int event_fd;                  /**< The caller's epoll set, to receive the wake-ups. */
    uint64_t flags;                /**< Bits of ucp_worker_flags_t. Unknown ones are ignored. */
    const char* name;              /**< For logs and queries. Copied. */
    size_t am_alignment;           /**< A power of two, for payloads given to message handlers. */
    uint64_t client_id;            /**< See UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID. */
} ucp_worker_params_t;

/** Creates a worker, to be ended by ucp_worker_destroy(). */
ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params,
                               ucp_worker_h* worker_p);

/** Destroys a worker along with its remaining endpoints, requests and unreceived messages. */
void ucp_worker_destroy(ucp_worker_h worker);

/* Attributes and addresses */

enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_ATTR_FIELD_ADDRESS = UCS_BIT(1), /**< Both `address` and `address_length`. */
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = UCS_BIT(2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = UCS_BIT(3),
    UCP_WORKER_ATTR_FIELD_NAME = UCS_BIT(4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5)
};

typedef enum {
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0) /**< Only what peers on other hosts need. */
} ucp_worker_address_flags_t;

typedef struct ucp_worker_attr {
    uint64_t field_mask;           /**< Bits of enum ucp_worker_attr_field. */
    ucs_thread_mode_t thread_mode; /**< The mode that the worker really has. */
    uint32_t address_flags;        /**< Input: bits of ucp_worker_address_flags_t. */
    ucp_address_t* address;        /**< The caller frees it with ucp_worker_release_address(). */
    size_t address_length;         /**< How many bytes of it a peer needs. */
    size_t max_am_header;          /**< The longest header that ucp_am_send_nbx() takes. */
    char name[UCP_ENTITY_NAME_MAX];
    size_t max_debug_string; /**< A buffer size that suffices for ucp_request_query(). */
} ucp_worker_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t* attr);

/** Frees an address that this worker gave out. Copies of it stay usable. */
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t* address);

enum ucp_worker_address_attr_field { UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0) };

typedef struct ucp_worker_address_attr {
    uint64_t field_mask; /**< Bits of enum ucp_worker_address_attr_field. */
    uint64_t worker_uid; /**< Identifies the worker that the address leads to. */
} ucp_worker_address_attr_t;

/** Reads the fields named in attr->field_mask out of any worker's address. */
ucs_status_t ucp_worker_address_query(ucp_address_t* address, ucp_worker_address_attr_t* attr);

/** Describes the worker on `stream`. */
void ucp_worker_print_info(ucp_worker_h worker, FILE* stream);

/* Progress and ordering */

/**
 * Advances the worker's operations without blocking, and runs the callbacks that are due.
 * Returns non-zero if anything happened. Don't call it from a callback.
 */
unsigned ucp_worker_progress(ucp_worker_h worker);

/**
 * On each endpoint, makes the puts, gets and atomics started so far take effect before those
 * started afterwards. It does not complete them.
 */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/** ucp_ep_flush_nbx() for all of the worker's endpoints, as one operation. */
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t* param);

/* Sleeping. The context needs UCP_FEATURE_WAKEUP. */

/**
 * Gives a descriptor that becomes readable when an armed worker has something to do. The worker
 * owns it. A worker created with `event_fd` has none.
 */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int* fd);

/**
 * Asks for the next event to be signalled on the descriptor. Call it before each sleep, once
 * progress has returned 0. UCS_ERR_BUSY means that events are waiting: progress, and try again.
 */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/** Arms the worker and sleeps until it has an event. Call it once progress has returned 0. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/** Pauses in a loop that waits for a write to `address`. May return before there is one. */
void ucp_worker_wait_mem(ucp_worker_h worker, void* address);

/** Wakes the worker, or ends its next sleep. Any thread may call it, in any thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

END_C_DECLS

#endif
