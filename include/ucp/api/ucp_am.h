/* Active messages, which run a handler on arrival (UCP_FEATURE_AM). */
#ifndef WEFT_UCP_API_UCP_AM_H
#define WEFT_UCP_API_UCP_AM_H

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/** Options of a handler. */
enum ucp_am_cb_flags {
    /** Deliver each message in one call. Weft always does. */
    UCP_AM_FLAG_WHOLE_MSG = UCS_BIT(0),
    /** Let the handler keep every payload that comes with its message. */
    UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1)
};

/** Options of a send. */
enum ucp_send_am_flags {
    UCP_AM_SEND_FLAG_REPLY = UCS_BIT(0),       /**< Give the handler an endpoint to answer on. */
    UCP_AM_SEND_FLAG_EAGER = UCS_BIT(1),       /**< Send the payload with the message. */
    UCP_AM_SEND_FLAG_RNDV = UCS_BIT(2),        /**< Hold the payload until the receiver asks. */
    UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /**< The header is needed only during the call. */
    UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY /**< An older name. */
};

/** Bits of ucp_am_recv_param_t.recv_attr; see ucp_am_recv_callback_t. */
typedef enum {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0), /**< `reply_ep` is set. */
    UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16),     /**< The handler may keep the payload. */
    UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)      /**< The payload is still with the sender. */
} ucp_am_recv_attr_t;

/** Bits of the `flags` that a ucp_am_callback_t gets. */
enum ucp_cb_param_flags {
    UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0) /**< The handler may keep the payload. */
};

enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID = UCS_BIT(0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
    UCP_AM_HANDLER_PARAM_FIELD_CB = UCS_BIT(2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG = UCS_BIT(3)
};

/** Input of ucp_worker_set_am_recv_handler(). `id` and `cb` are required. */
typedef struct ucp_am_handler_param {
    uint64_t field_mask;       /**< Bits of enum ucp_am_handler_param_field. */
    unsigned id;               /**< From 0 to 65535. */
    uint32_t flags;            /**< Bits of enum ucp_am_cb_flags. */
    ucp_am_recv_callback_t cb; /**< NULL removes the handler. */
    void* arg;                 /**< Passed to `cb`. */
} ucp_am_handler_param_t;

/** Sets or replaces the handler for one id. Handlers run during the worker's progress. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t* param);

/**
 * Sends a header and a payload, either of which may be empty, to the peer's handler for `id`.
 * Handlers run in the order of one endpoint's sends. Both buffers must last until completion.
 * param->flags takes bits of enum ucp_send_am_flags.
 */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                 const void* buffer, size_t count,
                                 const ucp_request_param_t* param);

/**
 * Receives a payload into `buffer`. `data_desc` is the `data` that a handler got with
 * UCP_AM_RECV_ATTR_FLAG_RNDV or UCP_AM_RECV_ATTR_FLAG_DATA, and the call consumes it. If it
 * returns NULL, the length is reported through param->recv_info.length.
 */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer,
                                      size_t count, const ucp_request_param_t* param);

/** Gives back the `data` that a handler kept. A payload still with the sender is dropped. */
void ucp_am_data_release(ucp_worker_h worker, void* data);

END_C_DECLS

#endif
