/* Endpoints: connecting, flushing, closing and asking about them. */
#ifndef WEFT_UCP_API_UCP_ENDPOINT_H
#define WEFT_UCP_API_UCP_ENDPOINT_H

#include <ucp/api/ucp_request.h>

#include <stdio.h>
#include <sys/socket.h>

BEGIN_C_DECLS

/** Bits of ucp_ep_params_t.field_mask. */
enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = UCS_BIT(0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER = UCS_BIT(2),
    UCP_EP_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR = UCS_BIT(4),
    UCP_EP_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(6),
    UCP_EP_PARAM_FIELD_NAME = UCS_BIT(7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = UCS_BIT(8)
};

/** Bits of ucp_ep_params_t.flags. */
enum ucp_ep_params_flags_field {
    /** Connect to the listener at `sockaddr`. */
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = UCS_BIT(0),
    /** Pair an endpoint to its own worker with a second such endpoint, and not with itself. */
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = UCS_BIT(1),
    /** Put the worker's `client_id` in the connection request. */
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2)
};

/** Creates an endpoint without waiting for the peer. It takes operations at once. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p);

/**
 * Completes when every one-sided operation started earlier on the endpoint is complete at both
 * ends, those whose requests were freed included, and every earlier message has been delivered. It
 * does not wait for a message to be matched.
 */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t* param);

/** Bits of ucp_request_param_t.flags for ucp_ep_close_nbx(). */
typedef enum {
    UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0) /**< End outstanding operations as cancelled. */
} ucp_ep_close_flags_t;

/** Delivers what is queued on an endpoint and frees it. Don't use `ep` after this call. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param);

/** One path that an endpoint uses. The library owns the strings. */
typedef struct {
    const char* transport_name;
    const char* device_name;
} ucp_transport_entry_t;

/** The caller's array for an endpoint's paths. */
typedef struct {
    ucp_transport_entry_t* entries;
    unsigned num_entries; /**< In: the array's capacity. Out: how many were filled. */
    size_t entry_size;    /**< In: sizeof(ucp_transport_entry_t) as the caller knows it. */
} ucp_transports_t;

enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME = UCS_BIT(0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = UCS_BIT(1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
    UCP_EP_ATTR_FIELD_TRANSPORTS = UCS_BIT(3),
    UCP_EP_ATTR_FIELD_USER_DATA = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
    uint64_t field_mask; /**< Bits of enum ucp_ep_attr_field. */
    char name[UCP_ENTITY_NAME_MAX];
    struct sockaddr_storage local_sockaddr;  /**< Only for a connection made through a listener. */
    struct sockaddr_storage remote_sockaddr; /**< Likewise. */
    ucp_transports_t transports;
    void* user_data; /**< As given to ucp_ep_create(). */
} ucp_ep_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t* attr);

/** Describes the endpoint's paths and protocols on `stream`. */
void ucp_ep_print_info(ucp_ep_h ep, FILE* stream);

typedef enum ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0)
} ucp_ep_perf_param_field_t;

typedef struct {
    uint64_t field_mask; /**< Bits of ucp_ep_perf_param_field_t. */
    size_t message_size; /**< In bytes. */
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0)
} ucp_ep_perf_attr_field_t;

typedef struct {
    uint64_t field_mask;   /**< Bits of ucp_ep_perf_attr_field_t. */
    double estimated_time; /**< In seconds. */
} ucp_ep_evaluate_perf_attr_t;

/** Estimates how long one message would take. Sends nothing. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t* param,
                                  ucp_ep_evaluate_perf_attr_t* attr);

END_C_DECLS

#endif
