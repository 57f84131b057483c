#include "ucp/proto/stream/stream.hpp"
#include "ucp/abi/translate.hpp"

using namespace weft::ucp;

namespace {

ucs_status_ptr_t send_bytes(ucp_ep_h ep, const Buffer& buffer,
                            const Reporting& reporting) noexcept {
    WEFT_PROFILE(message, "stream send", buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return stream::send(endpoint, buffer, reporting);
}

ucs_status_ptr_t receive_bytes(ucp_ep_h ep, const Buffer& buffer, unsigned flags, size_t* length,
                               Reporting reporting) noexcept {
    WEFT_PROFILE(call, "stream receive", buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    reporting.length = length;
    return stream::receive(endpoint, buffer, (flags & UCP_STREAM_RECV_FLAG_WAITALL) != 0,
                           reporting);
}

} // namespace

WEFT_API ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                              const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    return send_bytes(ep, parameters.buffer(buffer, count),
                      parameters.reporting(Callback::Shape::send_nbx));
}

WEFT_API ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                             ucp_datatype_t datatype, ucp_send_callback_t cb,
                                             unsigned /*flags*/) {
    return send_bytes(ep, abi::legacy_buffer(buffer, count, datatype), abi::legacy_reporting(cb));
}

// Its callback has the shape of an active message's.
WEFT_API ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void* buffer, size_t count,
                                              size_t* length, const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    return receive_bytes(ep, parameters.buffer(buffer, count), parameters.flags(), length,
                         parameters.reporting(Callback::Shape::am_nbx));
}

WEFT_API ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void* buffer, size_t count,
                                             ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                             size_t* length, unsigned flags) {
    return receive_bytes(ep, abi::legacy_buffer(buffer, count, datatype), flags, length,
                         {.callback = {Callback::Shape::stream, cb}});
}

WEFT_API ucs_status_t ucp_stream_recv_request_test(void* request, size_t* length_p) {
    const ucs_status_t status = ucp_request_check_status(request);
    if (status != UCS_INPROGRESS && length_p != nullptr)
        *length_p = Request::from(request).info.length;
    return status;
}

WEFT_API ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t* length) {
    if (length == nullptr) {
        WEFT_LOG(error, "ucp_stream_recv_data_nb: length is a null pointer");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return stream::lend(endpoint, *length);
}

WEFT_API void ucp_stream_data_release(ucp_ep_h ep, void* data) {
    WorkerCore& worker = Endpoint::from(ep).worker();
    const Worker::ScopedLock lock(worker);
    stream::give_back(worker, data);
}

WEFT_API ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t* poll_eps,
                                        size_t max_eps, unsigned /*flags*/) {
    if (poll_eps == nullptr && max_eps != 0) {
        WEFT_LOG(error, "ucp_stream_worker_poll: poll_eps is a null pointer");
        return UCS_ERR_INVALID_PARAM;
    }
    const Worker::ScopedLock lock(Worker::from(worker));
    size_t count = 0;
    for (Endpoint* ready = nullptr;
         count < max_eps && (ready = stream::next_ready(Worker::from(worker))) != nullptr;)
        poll_eps[count++] = {.ep = ready->handle(), .user_data = ready->options().user_data};
    return static_cast<ssize_t>(count);
}
