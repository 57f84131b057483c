/* Handles, callbacks and the structures that several parts of the UCP API share. */
#ifndef WEFT_UCP_API_UCP_DEF_H
#define WEFT_UCP_API_UCP_DEF_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* Handles */

/** Settings, from ucp_config_read() until ucp_config_release(). */
typedef struct ucp_config ucp_config_t;
/** One instance of the library. It must outlive its workers and memory handles. */
typedef struct ucp_context* ucp_context_h;
/** Where messages arrive and operations advance. It owns its endpoints and requests. */
typedef struct ucp_worker* ucp_worker_h;
/** A worker's address: plain bytes that can be copied to another process. */
typedef struct ucp_address ucp_address_t;
/** A connection from one worker to another, or to itself. */
typedef struct ucp_ep* ucp_ep_h;
/** A socket address on which a worker takes connections. */
typedef struct ucp_listener* ucp_listener_h;
/** An incoming connection that has been neither accepted nor rejected. */
typedef struct ucp_conn_request* ucp_conn_request_h;
/** Local memory that has been made ready for communication. */
typedef struct ucp_mem* ucp_mem_h;
/** The right to access a peer's mapped memory. */
typedef struct ucp_rkey* ucp_rkey_h;
/** A tagged message that a probe found. */
typedef struct ucp_recv_desc* ucp_tag_message_h;
/** Handles of UCX's GPU-side API. No function in these headers takes them. */
typedef struct ucp_device_local_mem_list* ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list* ucp_device_remote_mem_list_h;

/** The label by which a receive selects a message. */
typedef uint64_t ucp_tag_t;
/** How a buffer is laid out; see ucp_datatype.h. */
typedef uint64_t ucp_datatype_t;

/** The size of an object's name, with its terminating zero. */
#define UCP_ENTITY_NAME_MAX 32

/** Placeholders for a remote address and key that a call takes from elsewhere. */
#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID NULL

/* Completion callbacks. They run inside a call on the worker, and may call the library again. */

/** Describes a tagged message. */
typedef struct ucp_tag_recv_info {
    ucp_tag_t sender_tag;
    size_t length; /**< The whole message in bytes, even if the receive was too short. */
} ucp_tag_recv_info_t;

/** Prepares the caller's area of a request. Runs once per pool slot, not once per operation. */
typedef void (*ucp_request_init_callback_t)(void* request);
/** Undoes the above when the slot is given up, at the latest in ucp_worker_destroy(). */
typedef void (*ucp_request_cleanup_callback_t)(void* request);

/** A send, put, get, atomic, flush or close has ended, and its buffers are the caller's again. */
typedef void (*ucp_send_nbx_callback_t)(void* request, ucs_status_t status, void* user_data);
typedef void (*ucp_send_callback_t)(void* request, ucs_status_t status);

/** A tagged receive has ended. `info` is never NULL, and is valid until the callback returns. */
typedef void (*ucp_tag_recv_nbx_callback_t)(void* request, ucs_status_t status,
                                            const ucp_tag_recv_info_t* info, void* user_data);
typedef void (*ucp_tag_recv_callback_t)(void* request, ucs_status_t status,
                                        ucp_tag_recv_info_t* info);

/** A stream receive has ended with `length` bytes. */
typedef void (*ucp_stream_recv_nbx_callback_t)(void* request, ucs_status_t status, size_t length,
                                               void* user_data);
typedef void (*ucp_stream_recv_callback_t)(void* request, ucs_status_t status, size_t length);

/** ucp_am_recv_data_nbx() has ended with `length` bytes. */
typedef void (*ucp_am_recv_data_nbx_callback_t)(void* request, ucs_status_t status, size_t length,
                                                void* user_data);

/* Active message handlers */

/** What a handler is told about a message. */
typedef struct ucp_am_recv_param {
    uint64_t recv_attr; /**< Bits of ucp_am_recv_attr_t. */
    ucp_ep_h reply_ep;  /**< Leads to the sender. Valid with UCP_AM_RECV_ATTR_FIELD_REPLY_EP. */
} ucp_am_recv_param_t;

/**
 * Handles an active message. `header` and `param` are valid until it returns. What `data` is
 * depends on param->recv_attr:
 *
 * - UCP_AM_RECV_ATTR_FLAG_RNDV: a descriptor of `length` bytes that are still with the sender.
 *   Pass it to ucp_am_recv_data_nbx() now, or return UCS_INPROGRESS and do so later. Returning
 *   UCS_OK without having done so drops the message.
 * - UCP_AM_RECV_ATTR_FLAG_DATA: the payload. Return UCS_INPROGRESS to keep it until
 *   ucp_am_data_release(), or UCS_OK to give it back at once.
 * - Neither: the payload, valid until the handler returns. Return UCS_OK.
 */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void* arg, const void* header, size_t header_length,
                                               void* data, size_t length,
                                               const ucp_am_recv_param_t* param);

/**
 * The older form of handler. If `flags` has UCP_CB_PARAM_FLAG_DATA it may return UCS_INPROGRESS
 * to keep `data` until ucp_am_data_release(); otherwise it returns UCS_OK. `reply_ep` is NULL
 * unless the sender passed UCP_AM_SEND_FLAG_REPLY.
 */
typedef ucs_status_t (*ucp_am_callback_t)(void* arg, void* data, size_t length, ucp_ep_h reply_ep,
                                          unsigned flags);

/* Connections */

/** Reports that an endpoint has failed. The caller must still close it. */
typedef void (*ucp_err_handler_cb_t)(void* arg, ucp_ep_h ep, ucs_status_t status);

typedef struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void* arg; /**< Passed to `cb`. */
} ucp_err_handler_t;

/** Hands over a connection request, to be given to ucp_ep_create() or ucp_listener_reject(). */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void* arg);

typedef struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void* arg; /**< Passed to `cb`. */
} ucp_listener_conn_handler_t;

/** Hands over an endpoint that a listener has accepted. The caller must close it. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void* arg);

/** The older, always accepting, alternative to ucp_listener_conn_handler_t. */
typedef struct ucp_listener_accept_handler {
    ucp_listener_accept_callback_t cb;
    void* arg; /**< Passed to `cb`. */
} ucp_listener_accept_handler_t;

/** What an endpoint promises if its peer fails. */
typedef enum {
    UCP_ERR_HANDLING_MODE_NONE = 0,    /**< Nothing. The default. */
    UCP_ERR_HANDLING_MODE_PEER = 1,    /**< Its requests end, and its error handler runs. */
    UCP_ERR_HANDLING_MODE_FAILOVER = 2 /**< As PEER, and a failover may repeat a short put. */
} ucp_err_handling_mode_t;

/** Input of ucp_ep_create(). One of `address`, `sockaddr` and `conn_request` names the peer. */
typedef struct ucp_ep_params {
    uint64_t field_mask;          /**< Bits of enum ucp_ep_params_field. */
    const ucp_address_t* address; /**< The peer worker's address. Needed only during the call. */
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t err_handler;
    void* user_data;                 /**< Returned by ucp_ep_query() and stream polling. */
    unsigned flags;                  /**< Bits of enum ucp_ep_params_flags_field. */
    ucs_sock_addr_t sockaddr;        /**< A listener, with UCP_EP_PARAMS_FLAGS_CLIENT_SERVER. */
    ucp_conn_request_h conn_request; /**< A request to accept. The call consumes it. */
    const char* name;                /**< For logs and queries. Copied. */
    ucs_sock_addr_t local_sockaddr;  /**< The local address to connect from. */
} ucp_ep_params_t;

END_C_DECLS

#endif
