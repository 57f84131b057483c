// The parts of the API that this version lacks: streams and client/server connections. They exist
// so that every client loads.

#include "ucp/abi/translate.hpp"

using weft::ucp::abi::unsupported;

WEFT_API ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h, const void*, size_t, ucp_datatype_t,
                                             ucp_send_callback_t, unsigned) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h, void*, size_t, ucp_datatype_t,
                                             ucp_stream_recv_callback_t, size_t*, unsigned) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_t ucp_listener_create(ucp_worker_h, const ucp_listener_params_t*,
                                          ucp_listener_h*) {
    return unsupported(__func__);
}

WEFT_API void ucp_listener_destroy(ucp_listener_h) {
    unsupported(__func__);
}

WEFT_API ucs_status_t ucp_listener_reject(ucp_listener_h, ucp_conn_request_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_listener_query(ucp_listener_h, ucp_listener_attr_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_conn_request_query(ucp_conn_request_h, ucp_conn_request_attr_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h, const void*, size_t,
                                              const ucp_request_param_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h, void*, size_t, size_t*,
                                              const ucp_request_param_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_t ucp_stream_recv_request_test(void*, size_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h, size_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API void ucp_stream_data_release(ucp_ep_h, void*) {
    unsupported(__func__);
}

WEFT_API ssize_t ucp_stream_worker_poll(ucp_worker_h, ucp_stream_poll_ep_t*, size_t, unsigned) {
    return unsupported(__func__);
}
