/* Listeners: the server's side of connecting by socket address. */
#ifndef WEFT_UCP_API_UCP_LISTENER_H
#define WEFT_UCP_API_UCP_LISTENER_H

#include <ucp/api/ucp_def.h>

#include <sys/socket.h>

BEGIN_C_DECLS

enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = UCS_BIT(0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = UCS_BIT(2)
};

/** Input of ucp_listener_create(): an address and one of the two handlers. */
typedef struct ucp_listener_params {
    uint64_t field_mask;      /**< Bits of enum ucp_listener_params_field. */
    ucs_sock_addr_t sockaddr; /**< Where to listen. Port 0 picks a free one. */
    ucp_listener_accept_handler_t accept_handler;
    ucp_listener_conn_handler_t conn_handler;
} ucp_listener_params_t;

/** Starts listening. The handler runs during the worker's progress, once for each client. */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t* params,
                                 ucp_listener_h* listener_p);

/** Stops listening, and rejects and frees undecided requests. Its endpoints stay open. */
void ucp_listener_destroy(ucp_listener_h listener);

/** Turns a request down and frees it. The client's endpoint fails with UCS_ERR_REJECTED. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

enum ucp_listener_attr_field { UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0) };

typedef struct ucp_listener_attr {
    uint64_t field_mask;              /**< Bits of enum ucp_listener_attr_field. */
    struct sockaddr_storage sockaddr; /**< The address and port really bound. */
} ucp_listener_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t* attr);

enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
    uint64_t field_mask; /**< Bits of enum ucp_conn_request_attr_field. */
    struct sockaddr_storage client_address;
    uint64_t client_id; /**< See UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID. */
} ucp_conn_request_attr_t;

/** Fills in the fields named in attr->field_mask, before the request is accepted or rejected. */
ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t* attr);

END_C_DECLS

#endif
