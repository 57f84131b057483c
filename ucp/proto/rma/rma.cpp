#include "ucp/proto/rma/rma.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_device.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/direct.hpp"
#include "ucp/proto/rma/fence.hpp"
#include "ucp/proto/rma/strided.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

ucs_status_ptr_t post(Endpoint& endpoint, const Description& what, const Buffer& buffer,
                      const Target& target, const Reporting& reporting) noexcept {
    const auto use = what.is_put() ? Cursor::Use::pack : Cursor::Use::unpack;
    return endpoint.worker().requests.post(buffer, use, reporting, [&](Request& request) {
        const Reach reach{0, what.is_atomic() ? what.atomic.size : request.data.length()};
        return begin(endpoint, request, what, target, reach, reporting);
    });
}

} // namespace

Status check(const char* what, const Peer& peer, const Target& target, std::size_t length,
             std::uint32_t access) noexcept {
    if (target.key == nullptr) {
        WEFT_LOG(error, "a {} has a null key; unpack one with ucp_ep_rkey_unpack", what);
        return UCS_ERR_INVALID_PARAM;
    }
    const Extent& extent = target.key->extent;
    if (!extent.covers(target.address, length)) {
        WEFT_LOG(error,
                 "a {} of {} bytes at {:#x} is outside its key, which covers {} bytes at {:#x}",
                 what, length, target.address, extent.length, extent.address);
        return UCS_ERR_OUT_OF_RANGE;
    }
    if (!extent.allows(target.address, length, access)) {
        WEFT_LOG(error,
                 "a {} is not allowed by its key; map the memory with UCP_MEM_MAP_PROT_REMOTE_{}",
                 what, (access & ~extent.access & remote_write) != 0 ? "WRITE" : "READ");
        return UCS_ERR_REJECTED;
    }
    const uct::RemoteMemory& memory = target.key->memory;
    return memory.state != nullptr && !memory.is_open() ? refuse_closed(what, peer) : UCS_OK;
}

Status begin(Endpoint& endpoint, Request& request, Description what, const Target& target,
             Reach reach, const Reporting& reporting) noexcept {
    Peer& peer = endpoint.peer();
    request.stake = Stake::access;
    if (reach.length == 0) {
        request.complete(UCS_OK);
        return UCS_OK;
    }
    const std::uint32_t access = what.is_atomic() ? access_for_atomic(request.data.length() != 0)
                                 : what.is_put()  ? remote_write
                                                  : remote_read;
    if (const Status status = check(what.name(), peer, {target.key, target.address - reach.before},
                                    reach.length, access);
        status != UCS_OK)
        return status;
    if (quirks::writes_wait_for_gets && state_of(peer).gets != 0 && !what.is_get())
        order_behind_gets(peer, target.address, reach);
    // Other paths might end inside the call too, but nothing promises it.
    if (reporting.immediate_only && peer.status() == UCS_OK &&
        !(is_mapped(peer, *target.key, what) && is_unfenced(peer)))
        return UCS_ERR_NO_RESOURCE;
    if (what.remote_type != nullptr && endpoint.status() == UCS_OK &&
        is_worth_splitting(peer, request.data, what, *target.key)) {
        split(endpoint, request, what, target);
        return UCS_OK;
    }
    if (!endpoint.attach(request))
        return endpoint.status();
    what.region = target.key->region;
    what.address = target.address;
    Access::admit(peer, what);
    request.info.length = request.data.length();
    if (!start_on_device(request, what, *target.key) && !start_direct(request, what, *target.key))
        ByMessages::start(request, what);
    return UCS_OK;
}

RemoteKey* open_key(Peer& peer, const Key& key) {
    auto opened = std::make_unique<RemoteKey>(key, peer.id());
    if (peer.ending() || key.extent.length == 0 || key.extent.is_on_accelerator())
        return opened.release();
    uct::RemoteMemory& memory = opened->memory;
    const uct::Attributes& lane = peer.lane.plan().attributes;
    if (peer.id() == peer.worker().id())
        memory = peer.worker().context().memory().open_own(key.region);
    if (uct::SharedMemory* shared = peer.lane.channel().capabilities().shared_memory)
        for (const envelope::Part& part : key.parts)
            if (memory.state == nullptr && part.transport == lane.transport)
                memory = shared->open_key(part.bytes, key.extent.address, key.extent.length);
    if (memory.state == nullptr && (lane.needs_handshake() || lane.copier == uct::Copier::device))
        opened->parts = key.parts;
    return opened.release();
}

ucs_status_ptr_t copy(Endpoint& endpoint, uct::Direction direction, const Buffer& buffer,
                      const Target& target, const Reporting& reporting) noexcept {
    return post(endpoint, {Description::type_for(direction)}, buffer, target, reporting);
}

ucs_status_ptr_t post_atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                             const Target& target, const Reporting& reporting) noexcept {
    return post(endpoint, {.type = Description::Type::atomic, .atomic = op},
                result.base != nullptr ? result : Buffer{}, target, reporting);
}

ucs_status_ptr_t atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                        const Target& target, const Reporting& reporting) noexcept {
    if (!op.fits(target.address)) {
        WEFT_LOG(error,
                 "atomic operation {} on {} bytes at {:#x} is not possible; use one of the "
                 "API's operations on an aligned word of 4 or 8 bytes",
                 op.opcode, op.size, target.address);
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    if (result.base != nullptr)
        return post_atomic(endpoint, op, result, target, reporting);

    RequestPool& requests = endpoint.worker().requests;
    ucs_status_ptr_t posted =
        post_atomic(endpoint, op, {}, target, {.immediate_only = reporting.immediate_only});
    if (UCS_PTR_IS_ERR(posted))
        return posted;
    let_go(posted);
    return requests.succeed(reporting);
}

} // namespace weft::ucp::rma
