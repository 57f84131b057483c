#include "ucp/proto/am/am.hpp"
#include "ucp/abi/translate.hpp"

using namespace weft;
using namespace weft::ucp;

namespace {

ucs_status_t set_handler(const char* function, ucp_worker_h handle, unsigned id,
                         const am::Handler& handler) noexcept {
    return abi::catching(function, [&] {
        const Worker::ScopedLock lock(Worker::from(handle));
        am::set_handler(Worker::from(handle), id, handler);
    });
}

[[gnu::always_inline]] inline ucs_status_ptr_t send_active(ucp_ep_h ep, const am::Outgoing& message,
                                                           const Buffer& buffer,
                                                           const Reporting& reporting) noexcept {
    WEFT_PROFILE(message, "active message send", buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return am::send(endpoint, message, buffer, reporting);
}

[[gnu::noinline]] ucs_status_ptr_t send_active_nbx(ucp_ep_h ep, unsigned id, const void* header,
                                                   size_t header_length, const void* buffer,
                                                   size_t count, const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    const bool eager = (parameters.flags() & UCP_AM_SEND_FLAG_EAGER) != 0;
    const bool offer = (parameters.flags() & UCP_AM_SEND_FLAG_RNDV) != 0;
    if (eager && offer) [[unlikely]] {
        WEFT_LOG(error, "ucp_am_send_nbx: set UCP_AM_SEND_FLAG_EAGER or UCP_AM_SEND_FLAG_RNDV, "
                        "not both");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    const am::Outgoing message{id,
                               {static_cast<const std::byte*>(header), header_length},
                               eager   ? am::Protocol::eager
                               : offer ? am::Protocol::rendezvous
                                       : am::Protocol::automatic,
                               (parameters.flags() & UCP_AM_SEND_FLAG_REPLY) != 0};
    return send_active(ep, message, parameters.buffer(buffer, count),
                       parameters.reporting(Callback::Shape::send_nbx));
}

} // namespace

// Handlers always get whole messages, so UCP_AM_FLAG_WHOLE_MSG changes nothing.
WEFT_API ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                                     const ucp_am_handler_param_t* param) {
    constexpr std::uint64_t needed = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
    if (param == nullptr || (param->field_mask & needed) != needed) {
        WEFT_LOG(error, "ucp_worker_set_am_recv_handler: set both UCP_AM_HANDLER_PARAM_FIELD_ID "
                        "and UCP_AM_HANDLER_PARAM_FIELD_CB");
        return UCS_ERR_INVALID_PARAM;
    }
    const std::uint32_t flags = abi::field(*param, UCP_AM_HANDLER_PARAM_FIELD_FLAGS, param->flags);
    return set_handler(__func__, worker, param->id,
                       {.callback = param->cb,
                        .argument = abi::field(*param, UCP_AM_HANDLER_PARAM_FIELD_ARG, param->arg),
                        .keeps_data = (flags & UCP_AM_FLAG_PERSISTENT_DATA) != 0});
}

WEFT_API ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id,
                                                ucp_am_callback_t cb, void* arg, uint32_t flags) {
    return set_handler(__func__, worker, id,
                       {.legacy_callback = cb,
                        .argument = arg,
                        .keeps_data = (flags & UCP_AM_FLAG_PERSISTENT_DATA) != 0});
}

// The header is always copied, so UCP_AM_SEND_FLAG_COPY_HEADER changes nothing.
WEFT_API ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header,
                                          size_t header_length, const void* buffer, size_t count,
                                          const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    Endpoint& endpoint = Endpoint::from(ep);
    if (const Worker::ShortPath path(endpoint.worker());
        path && header_length == 0 &&
        (parameters.flags() & ~std::uint32_t{UCP_AM_SEND_FLAG_EAGER}) == 0 &&
        parameters.allow_short_send() &&
        am::try_send_in_cell(endpoint, id, parameters.host_buffer(buffer, count)))
        return nullptr;
    return send_active_nbx(ep, id, header, header_length, buffer, count, param);
}

// Eager unless asked otherwise, which is what keeps these in order with a handler that knows no
// rendezvous.
WEFT_API ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void* buffer, size_t count,
                                         ucp_datatype_t datatype, ucp_send_callback_t cb,
                                         unsigned flags) {
    const am::Protocol protocol =
        (flags & UCP_AM_SEND_FLAG_RNDV) != 0 ? am::Protocol::rendezvous : am::Protocol::eager;
    return send_active(ep, {id, {}, protocol, (flags & UCP_AM_SEND_FLAG_REPLY) != 0},
                       abi::legacy_buffer(buffer, count, datatype), abi::legacy_reporting(cb));
}

WEFT_API ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer,
                                               size_t count, const ucp_request_param_t* param) {
    if (data_desc == nullptr) {
        WEFT_LOG(error, "ucp_am_recv_data_nbx: data_desc is null; pass the handler's data");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    const abi::Parameters parameters(param);
    const Buffer target = parameters.buffer(buffer, count);
    WEFT_PROFILE(call, "active message receive", target.contiguous_length());
    const Worker::ScopedLock lock(Worker::from(worker));
    return am::receive_data(Worker::from(worker), data_desc, target,
                            parameters.reporting(Callback::Shape::am_nbx));
}

WEFT_API void ucp_am_data_release(ucp_worker_h worker, void* data) {
    const Worker::ScopedLock lock(Worker::from(worker));
    am::release_data(Worker::from(worker), data);
}
