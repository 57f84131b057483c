#include "ucp/abi/translate.hpp"
#include "ucp/proto/rma/sgl.hpp"
#include "ucp/proto/rma/strided.hpp"

#include <weft/datatype.h>

using namespace weft::ucp;
using abi::target_of, abi::wait_for, weft::uct::Direction;

namespace {

constexpr Direction put = Direction::write;
constexpr Direction get = Direction::read;

constexpr std::uint32_t remote_layout =
    UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_COUNT;

weft::ucs::profile::Step& step_of(Direction direction) noexcept {
    constexpr auto message = weft::ucs::profile::Category::message;
    static constinit weft::ucs::profile::Step putting{"put", message};
    static constinit weft::ucs::profile::Step getting{"get", message};
    return direction == put ? putting : getting;
}

ucs_status_ptr_t copy_strided(ucp_ep_h ep, Direction direction, const void* base, size_t count,
                              const Buffer& remote, const rma::Target& target,
                              const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    const Buffer buffer = parameters.buffer(base, count);
    const weft::ucs::profile::Span profiled(step_of(direction), buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return rma::copy_strided(endpoint, direction, buffer, remote, target,
                             parameters.reporting(Callback::Shape::send_nbx));
}

[[gnu::noinline]] ucs_status_ptr_t copy_sgl(ucp_ep_h ep, Direction direction, const void* list,
                                            size_t count,
                                            const ucp_request_param_t& param) noexcept {
    const weft::ucs::profile::Span profiled(step_of(direction), 0);
    const abi::Parameters parameters(&param);
    const Buffer remote{parameters.has(UCP_OP_ATTR_FIELD_REMOTE) ? const_cast<void*>(param.remote)
                                                                 : nullptr,
                        parameters.has(UCP_OP_ATTR_FIELD_REMOTE_COUNT) ? param.remote_count : count,
                        parameters.has(UCP_OP_ATTR_FIELD_REMOTE_DATATYPE) ? param.remote_datatype
                                                                          : ucp_dt_make_contig(1)};
    Sgl sgl;
    if (const Status status = sgl.open(parameters.buffer(list, count), remote); status != UCS_OK)
        return UCS_STATUS_PTR(status);
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    return rma::copy_sgl(endpoint, direction, sgl, parameters.reporting(Callback::Shape::send_nbx));
}

[[gnu::noinline]] ucs_status_ptr_t copy(ucp_ep_h ep, Direction direction, const Buffer& buffer,
                                        const rma::Target& target,
                                        const Reporting& reporting) noexcept {
    const weft::ucs::profile::Span profiled(step_of(direction), buffer.contiguous_length());
    Endpoint& endpoint = Endpoint::from(ep);
    WorkerCore& worker = endpoint.worker();
    const Worker::ScopedLock lock(worker);
    return loss::check_copy(worker, rma::copy(endpoint, direction, buffer, target, reporting));
}

[[gnu::always_inline]] inline bool copied_at_once(ucp_ep_h ep, Direction direction,
                                                  const Buffer& buffer,
                                                  const rma::Target& target) noexcept {
    const Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ShortPath path(endpoint.worker());
    return path && rma::try_copy(endpoint.peer(), direction, buffer, target);
}

template <Direction Way>
[[gnu::noinline]] ucs_status_ptr_t copy_any_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                                uint64_t address, ucp_rkey_h rkey,
                                                const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    if (parameters.has(remote_layout))
        return copy_sgl(ep, Way, buffer, count, *param);
    const rma::Target target = target_of(address, rkey);
    const bool wants_request =
        parameters.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) ||
        (Way == get && parameters.has(UCP_OP_ATTR_FIELD_FLAGS) &&
         Endpoint::from(ep).worker().context().options().client.queries_gets);
    if (!wants_request &&
        copied_at_once(ep, Way, parameters.buffer(buffer, count, UCS_MEMORY_TYPE_HOST), target))
        return nullptr;
    Reporting reporting = parameters.reporting(Callback::Shape::send_nbx);
    reporting.always_request = wants_request;
    return copy(ep, Way, parameters.buffer(buffer, count), target, reporting);
}

/// A few plain bytes go with no call, so that the caller has few registers to save.
template <Direction Way>
[[gnu::always_inline]] inline ucs_status_ptr_t
copy_nbx(ucp_ep_h ep, const void* buffer, size_t count, uint64_t address, ucp_rkey_h rkey,
         const ucp_request_param_t* param) noexcept {
    constexpr std::uint32_t unusual = UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                      UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS |
                                      remote_layout;
    if (!abi::Parameters(param).has(unusual) && buffer != nullptr && !Endpoint::is_reply_handle(ep))
        [[likely]] {
        const Endpoint& endpoint = Endpoint::from(ep);
        const Worker::ShortPath path(endpoint.worker());
        if (path && rma::try_copy_short(endpoint.peer(), Way, const_cast<void*>(buffer), count,
                                        target_of(address, rkey))) [[likely]]
            return nullptr;
    }
    return copy_any_nbx<Way>(ep, buffer, count, address, rkey, param);
}

ucs_status_ptr_t copy_nb(ucp_ep_h ep, Direction direction, const void* base, size_t length,
                         uint64_t address, ucp_rkey_h rkey,
                         ucp_send_callback_t callback = nullptr) noexcept {
    const Buffer buffer{const_cast<void*>(base), length};
    const rma::Target target = target_of(address, rkey);
    if (copied_at_once(ep, direction, buffer, target))
        return nullptr;
    return copy(ep, direction, abi::legacy_buffer(base, length, buffer.datatype), target,
                abi::legacy_reporting(callback));
}

/// The next flush tells how it ended. It can't end before it has been let go of.
[[gnu::noinline]] ucs_status_t leave_to_flush(ucp_ep_h ep, Direction direction,
                                              const Buffer& buffer,
                                              const rma::Target& target) noexcept {
    const Worker::ScopedLock lock(Endpoint::from(ep).worker());
    ucs_status_ptr_t operation = copy(ep, direction, buffer, target, {});
    let_go(operation);
    return UCS_PTR_STATUS(operation);
}

ucs_status_t copy_nbi(ucp_ep_h ep, Direction direction, const void* base, size_t length,
                      uint64_t address, ucp_rkey_h rkey) noexcept {
    const Buffer buffer{const_cast<void*>(base), length};
    const rma::Target target = target_of(address, rkey);
    if (copied_at_once(ep, direction, buffer, target))
        return UCS_OK;
    return leave_to_flush(ep, direction, abi::legacy_buffer(base, length, buffer.datatype), target);
}

} // namespace

WEFT_API ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                      uint64_t remote_addr, ucp_rkey_h rkey,
                                      const ucp_request_param_t* param) {
    return copy_nbx<put>(ep, buffer, count, remote_addr, rkey, param);
}

WEFT_API ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                                      ucp_rkey_h rkey, const ucp_request_param_t* param) {
    return copy_nbx<get>(ep, buffer, count, remote_addr, rkey, param);
}

WEFT_API ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void* buffer, size_t length,
                                     uint64_t remote_addr, ucp_rkey_h rkey,
                                     ucp_send_callback_t cb) {
    return copy_nb(ep, put, buffer, length, remote_addr, rkey, cb);
}

WEFT_API ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb) {
    return copy_nb(ep, get, buffer, length, remote_addr, rkey, cb);
}

WEFT_API ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void* buffer, size_t length,
                                  uint64_t remote_addr, ucp_rkey_h rkey) {
    return copy_nbi(ep, put, buffer, length, remote_addr, rkey);
}

WEFT_API ucs_status_t ucp_get_nbi(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                                  ucp_rkey_h rkey) {
    return copy_nbi(ep, get, buffer, length, remote_addr, rkey);
}

WEFT_API ucs_status_t ucp_put(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr,
                              ucp_rkey_h rkey) {
    return wait_for(ep, copy_nb(ep, put, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_t ucp_get(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                              ucp_rkey_h rkey) {
    return wait_for(ep, copy_nb(ep, get, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_ptr_t weft_put_strided_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                               uint64_t remote_addr, size_t remote_count,
                                               ucp_datatype_t remote_datatype, ucp_rkey_h rkey,
                                               const ucp_request_param_t* param) {
    return copy_strided(ep, put, buffer, count, {nullptr, remote_count, remote_datatype},
                        target_of(remote_addr, rkey), param);
}

WEFT_API ucs_status_ptr_t weft_get_strided_nbx(ucp_ep_h ep, void* buffer, size_t count,
                                               uint64_t remote_addr, size_t remote_count,
                                               ucp_datatype_t remote_datatype, ucp_rkey_h rkey,
                                               const ucp_request_param_t* param) {
    return copy_strided(ep, get, buffer, count, {nullptr, remote_count, remote_datatype},
                        target_of(remote_addr, rkey), param);
}
