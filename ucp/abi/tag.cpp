#include "ucp/proto/tag/tag.hpp"
#include "ucp/abi/translate.hpp"

using namespace weft::ucp;

namespace {

using Shape = Callback::Shape;

HeldMessage& message_of(ucp_tag_message_h handle) noexcept {
    return *reinterpret_cast<HeldMessage*>(handle);
}

ucs_status_ptr_t send(ucp_ep_h ep, const Buffer& buffer, ucp_tag_t tag, tag::Mode mode,
                      const Reporting& reporting) noexcept {
    WEFT_PROFILE(message, "tag send", buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return tag::send(endpoint, buffer, tag, mode, reporting);
}

[[gnu::noinline]] ucs_status_ptr_t send_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                            ucp_tag_t tag, const ucp_request_param_t* param,
                                            tag::Mode mode) noexcept {
    const abi::Parameters parameters(param);
    return send(ep, parameters.buffer(buffer, count), tag, mode,
                parameters.reporting(Shape::send_nbx));
}

/// Spares a short send all the translation of its parameters.
[[gnu::always_inline]] inline bool sent_at_once(ucp_ep_h ep, const Buffer& buffer,
                                                ucp_tag_t tag) noexcept {
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ShortPath path(endpoint.worker());
    return path && tag::try_send(endpoint, buffer, tag, true);
}

/// The same with no call at all, so that the caller has no registers to save.
[[gnu::always_inline]] inline bool sent_in_cell(ucp_ep_h ep, const void* buffer, size_t length,
                                                ucp_tag_t tag) noexcept {
    if (Endpoint::is_reply_handle(ep))
        return false;
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ShortPath path(endpoint.worker());
    return path &&
           tag::try_send_in_cell(endpoint, {static_cast<const std::byte*>(buffer), length}, tag);
}

/// For contiguous data that found no cell. It takes the length, so the count needs no register.
[[gnu::noinline]] ucs_status_ptr_t send_bytes_nbx(ucp_ep_h ep, const void* buffer, size_t length,
                                                  ucp_tag_t tag,
                                                  const ucp_request_param_t* param) noexcept {
    if (sent_at_once(ep, {const_cast<void*>(buffer), length}, tag)) [[likely]]
        return nullptr;
    return send(ep, abi::legacy_buffer(buffer, length, ucp_dt_make_contig(1)), tag,
                tag::Mode::standard, abi::Parameters(param).reporting(Shape::send_nbx));
}

[[gnu::noinline]] ucs_status_ptr_t send_standard_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                                    ucp_datatype_t datatype, ucp_tag_t tag,
                                                    ucp_send_callback_t cb) noexcept {
    if (sent_at_once(ep, {const_cast<void*>(buffer), count, datatype}, tag)) [[likely]]
        return nullptr;
    return send(ep, abi::legacy_buffer(buffer, count, datatype), tag, tag::Mode::standard,
                abi::legacy_reporting(cb));
}

ucs_status_ptr_t receive(ucp_worker_h handle, const Buffer& buffer, ucp_tag_t tag, ucp_tag_t mask,
                         const Reporting& reporting) noexcept {
    WEFT_PROFILE(call, "tag receive", buffer.contiguous_length());
    const Worker::ScopedLock lock(Worker::from(handle));
    return tag::receive(Worker::from(handle), buffer, tag, mask, reporting);
}

[[gnu::noinline]] ucs_status_ptr_t receive_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                               ucp_tag_t tag, ucp_tag_t tag_mask,
                                               const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    return receive(worker, parameters.buffer(buffer, count), tag, tag_mask,
                   parameters.reporting(Shape::tag_nbx));
}

/// The same for contiguous data, by its length.
[[gnu::noinline]] ucs_status_ptr_t receive_bytes_nbx(ucp_worker_h worker, void* buffer,
                                                     size_t length, ucp_tag_t tag,
                                                     ucp_tag_t tag_mask,
                                                     const ucp_request_param_t* param) noexcept {
    return receive(worker, abi::legacy_buffer(buffer, length, ucp_dt_make_contig(1)), tag, tag_mask,
                   abi::Parameters(param).reporting(Shape::tag_nbx));
}

ucs_status_ptr_t receive_probed(ucp_worker_h handle, const Buffer& buffer,
                                ucp_tag_message_h message, const Reporting& reporting) noexcept {
    if (message == nullptr) {
        WEFT_LOG(error, "the message handle is null; pass one that ucp_tag_probe_nb returned");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    WEFT_PROFILE(call, "tag receive", buffer.contiguous_length());
    Worker& worker = Worker::from(handle);
    const Worker::ScopedLock lock(worker);
    return tag::receive_message(worker, buffer, message_of(message), reporting);
}

[[gnu::noinline]] ucp_tag_message_h probe(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                          int remove, ucp_tag_recv_info_t* info) noexcept {
    WEFT_PROFILE(call, "tag probe", 0);
    const Worker::ScopedLock lock(Worker::from(worker));
    HeldMessage* message = tag::probe(Worker::from(worker), tag, tag_mask, remove != 0);
    if (message == nullptr)
        profiled.discard();
    if (message != nullptr && info != nullptr)
        *info = {message->tag, message->length};
    return reinterpret_cast<ucp_tag_message_h>(message);
}

Reporting legacy_receive(ucp_tag_recv_callback_t callback) noexcept {
    return {.callback = {Shape::tag, callback}, .always_request = true};
}

} // namespace

WEFT_API ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                           ucp_tag_t tag, const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    std::size_t length = 0;
    if (!parameters.allow_short_send() ||
        !parameters.host_buffer(buffer, count).is_contiguous(length)) [[unlikely]]
        return send_nbx(ep, buffer, count, tag, param, tag::Mode::standard);
    if (sent_in_cell(ep, buffer, length, tag)) [[likely]]
        return nullptr;
    return send_bytes_nbx(ep, buffer, length, tag, param);
}

WEFT_API ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                          ucp_datatype_t datatype, ucp_tag_t tag,
                                          ucp_send_callback_t cb) {
    std::size_t length = 0;
    if (abi::legacy_buffer(buffer, count, datatype).is_contiguous(length) &&
        sent_in_cell(ep, buffer, length, tag)) [[likely]]
        return nullptr;
    return send_standard_nb(ep, buffer, count, datatype, tag, cb);
}

WEFT_API ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void* buffer, size_t count,
                                       ucp_datatype_t datatype, ucp_tag_t tag, void* req) {
    return UCS_PTR_STATUS(send(ep, abi::legacy_buffer(buffer, count, datatype), tag,
                               tag::Mode::standard, {.external = req}));
}

WEFT_API ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                                ucp_tag_t tag, const ucp_request_param_t* param) {
    return send_nbx(ep, buffer, count, tag, param, tag::Mode::synchronous);
}

WEFT_API ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                               ucp_datatype_t datatype, ucp_tag_t tag,
                                               ucp_send_callback_t cb) {
    return send(ep, abi::legacy_buffer(buffer, count, datatype), tag, tag::Mode::synchronous,
                abi::legacy_reporting(cb));
}

WEFT_API ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                           ucp_tag_t tag, ucp_tag_t tag_mask,
                                           const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    std::size_t length = 0;
    if (parameters.has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE) ||
        !parameters.host_buffer(buffer, count).is_contiguous(length)) [[unlikely]]
        return receive_nbx(worker, buffer, count, tag, tag_mask, param);
    const Reporting where{.external = parameters.external_request()};
    if (const Worker::ShortPath path(Worker::from(worker));
        path && tag::can_post_plain(Worker::from(worker), where)) [[likely]] {
        Request& request = tag::post_plain(
            Worker::from(worker), {static_cast<std::byte*>(buffer), length}, tag, tag_mask, where);
        // Read last, so that it needs no registers meanwhile.
        if (parameters.has(UCP_OP_ATTR_FIELD_CALLBACK))
            request.callback = parameters.callback(Shape::tag_nbx);
        return request.client_handle();
    }
    return receive_bytes_nbx(worker, buffer, length, tag, tag_mask, param);
}

WEFT_API ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                          ucp_datatype_t datatype, ucp_tag_t tag,
                                          ucp_tag_t tag_mask, ucp_tag_recv_callback_t cb) {
    return receive(worker, abi::legacy_buffer(buffer, count, datatype), tag, tag_mask,
                   legacy_receive(cb));
}

WEFT_API ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void* buffer, size_t count,
                                       ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                       void* req) {
    ucs_status_ptr_t result = receive(worker, abi::legacy_buffer(buffer, count, datatype), tag,
                                      tag_mask, {.external = req, .always_request = true});
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_RAW_STATUS(result) : UCS_OK;
}

WEFT_API ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                            int remove, ucp_tag_recv_info_t* info) {
    if (Worker::from(worker).has_nothing_to_probe()) [[likely]]
        return nullptr;
    return probe(worker, tag, tag_mask, remove, info);
}

WEFT_API ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                               ucp_tag_message_h message,
                                               const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    return receive_probed(worker, parameters.buffer(buffer, count), message,
                          parameters.reporting(Shape::tag_nbx));
}

WEFT_API ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                              ucp_datatype_t datatype, ucp_tag_message_h message,
                                              ucp_tag_recv_callback_t cb) {
    return receive_probed(worker, abi::legacy_buffer(buffer, count, datatype), message,
                          legacy_receive(cb));
}
