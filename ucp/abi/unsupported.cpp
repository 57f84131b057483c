// The parts of the API that this version lacks: memory mapping, one-sided operations, streams and
// client/server connections. They exist so that every client loads.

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

WEFT_API ucs_status_t ucp_rkey_pack(ucp_context_h, ucp_mem_h, void**, size_t*) {
    return unsupported(__func__);
}

WEFT_API void ucp_rkey_buffer_release(void*) {
    unsupported(__func__);
}

WEFT_API ucs_status_ptr_t ucp_put_nb(ucp_ep_h, const void*, size_t, uint64_t, ucp_rkey_h,
                                     ucp_send_callback_t) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_ptr_t ucp_get_nb(ucp_ep_h, void*, size_t, uint64_t, ucp_rkey_h,
                                     ucp_send_callback_t) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_t ucp_put_nbi(ucp_ep_h, const void*, size_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_get_nbi(ucp_ep_h, void*, size_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_put(ucp_ep_h, const void*, size_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_get(ucp_ep_h, void*, size_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_post(ucp_ep_h, ucp_atomic_post_op_t, uint64_t, size_t, uint64_t,
                                      ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h, ucp_atomic_fetch_op_t, uint64_t, void*,
                                              size_t, uint64_t, ucp_rkey_h, ucp_send_callback_t) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_t ucp_atomic_add32(ucp_ep_h, uint32_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_add64(ucp_ep_h, uint64_t, uint64_t, ucp_rkey_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_fadd32(ucp_ep_h, uint32_t, uint64_t, ucp_rkey_h, uint32_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_fadd64(ucp_ep_h, uint64_t, uint64_t, ucp_rkey_h, uint64_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_swap32(ucp_ep_h, uint32_t, uint64_t, ucp_rkey_h, uint32_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_swap64(ucp_ep_h, uint64_t, uint64_t, ucp_rkey_h, uint64_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_cswap32(ucp_ep_h, uint32_t, uint32_t, uint64_t, ucp_rkey_h,
                                         uint32_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_atomic_cswap64(ucp_ep_h, uint64_t, uint64_t, uint64_t, ucp_rkey_h,
                                         uint64_t*) {
    return unsupported(__func__);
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

WEFT_API ucs_status_t ucp_mem_map(ucp_context_h, const ucp_mem_map_params_t*, ucp_mem_h*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_mem_unmap(ucp_context_h, ucp_mem_h) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_mem_query(ucp_mem_h, ucp_mem_attr_t*) {
    return unsupported(__func__);
}

WEFT_API void ucp_mem_print_info(const char*, ucp_context_h, FILE*) {
    unsupported(__func__);
}

WEFT_API ucs_status_t ucp_mem_advise(ucp_context_h, ucp_mem_h, ucp_mem_advise_params_t*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_memh_pack(ucp_mem_h, const ucp_memh_pack_params_t*, void**, size_t*) {
    return unsupported(__func__);
}

WEFT_API void ucp_memh_buffer_release(void*, const ucp_memh_buffer_release_params_t*) {
    unsupported(__func__);
}

WEFT_API ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h, const void*, ucp_rkey_h*) {
    return unsupported(__func__);
}

WEFT_API void ucp_rkey_destroy(ucp_rkey_h) {
    unsupported(__func__);
}

WEFT_API ucs_status_t ucp_rkey_ptr(ucp_rkey_h, uint64_t, void**) {
    return unsupported(__func__);
}

WEFT_API ucs_status_t ucp_rkey_compare(ucp_worker_h, ucp_rkey_h, ucp_rkey_h,
                                       const ucp_rkey_compare_params_t*, int*) {
    return unsupported(__func__);
}

WEFT_API ucs_status_ptr_t ucp_put_nbx(ucp_ep_h, const void*, size_t, uint64_t, ucp_rkey_h,
                                      const ucp_request_param_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_ptr_t ucp_get_nbx(ucp_ep_h, void*, size_t, uint64_t, ucp_rkey_h,
                                      const ucp_request_param_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
}

WEFT_API ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h, ucp_atomic_op_t, const void*, size_t,
                                            uint64_t, ucp_rkey_h, const ucp_request_param_t*) {
    return UCS_STATUS_PTR(unsupported(__func__));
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

WEFT_API void ucp_worker_wait_mem(ucp_worker_h, void*) {
    unsupported(__func__);
}
