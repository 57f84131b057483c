#include "ucp/abi/translate.hpp"

using namespace weft::ucp;

namespace {

ucs_status_t status_of(void* request) noexcept {
    return Request::from(request).status.load(std::memory_order_acquire);
}

ucs_status_t test(void* request, ucp_tag_recv_info_t* info) noexcept {
    const ucs_status_t status = status_of(request);
    if (status != UCS_INPROGRESS && info != nullptr)
        *info = Request::from(request).info;
    return status;
}

/// The usual case of `release`: a request of ours that has ended.
[[gnu::always_inline]] inline bool recycled_at_once(void* handle) noexcept {
    if (!UCS_PTR_IS_PTR(handle))
        return false;
    Request& request = Request::from(handle);
    const Worker::ShortPath path(WorkerCore::of_client(request));
    if (!path || request.external ||
        request.status.load(std::memory_order_relaxed) == UCS_INPROGRESS)
        return false;
    request.pool->release_ended(request);
    return true;
}

[[gnu::noinline]] void release(void* handle, bool keep_callback) noexcept {
    if (!UCS_PTR_IS_PTR(handle))
        return;
    Request& request = Request::from(handle);
    RequestPool& pool = *request.pool;
    const Worker::ScopedLock lock(pool.worker());
    if (!keep_callback)
        request.callback.shape = Callback::Shape::none;
    pool.release(request);
}

} // namespace

WEFT_API ucs_status_t ucp_request_check_status(void* request) {
    return status_of(request);
}

WEFT_API int ucp_request_is_completed(void* request) {
    return status_of(request) != UCS_INPROGRESS ? 1 : 0;
}

WEFT_API ucs_status_t ucp_tag_recv_request_test(void* request, ucp_tag_recv_info_t* info) {
    return test(request, info);
}

WEFT_API ucs_status_t ucp_request_test(void* request, ucp_tag_recv_info_t* info) {
    return test(request, info);
}

WEFT_API void ucp_request_free(void* request) {
    if (!recycled_at_once(request))
        release(request, false);
}

WEFT_API void ucp_request_release(void* request) {
    if (!recycled_at_once(request))
        release(request, true);
}

WEFT_API void ucp_request_cancel(ucp_worker_h worker, void* request) {
    const Worker::ScopedLock lock(Worker::from(worker));
    if (!UCS_PTR_IS_PTR(request))
        return;
    const Request& target = Request::from(request);
    if (quirks::cancels_foreign_pointers && target.pool != &Worker::from(worker).requests)
        return;
    if (target.kind != RequestKind::none)
        target.operation().cancel();
}

WEFT_API void* ucp_request_alloc(ucp_worker_h worker) {
    const Worker::ScopedLock lock(Worker::from(worker));
    ucs_status_ptr_t request = Worker::from(worker).requests.succeed({.always_request = true});
    return UCS_PTR_IS_PTR(request) ? request : nullptr;
}

WEFT_API ucs_status_t ucp_request_query(void* request, ucp_request_attr_t* attr) {
    return abi::catching(__func__, [&] {
        const Request& queried = Request::from(request);
        const Worker::ScopedLock lock(queried.pool->worker());
        if ((attr->field_mask & UCP_REQUEST_ATTR_FIELD_STATUS) != 0)
            attr->status = status_of(request);
        if ((attr->field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE) != 0)
            attr->mem_type = queried.data.memory();
        if ((attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) == 0)
            return;
        if ((attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE) == 0)
            throw weft::ucs::Error(UCS_ERR_INVALID_PARAM,
                                   "the string has no size; set "
                                   "UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE as well");
        std::string text = weft::ucs::format(
            "{}; length {}, in {} memory", queried.describe(), queried.data.length(),
            queried.data.memory() == UCS_MEMORY_TYPE_HOST ? "host" : "cuda");
        if (queried.kind == RequestKind::stream_receive || queried.kind == RequestKind::none)
            text.append("; ").append(quirks::no_protocol_remark);
        abi::copy_name({attr->debug_string, attr->debug_string_size}, text);
    });
}
