// The functions of weft/runtime.h.

#include "ucp/abi/translate.hpp"
#include "ucp/proto/rma/flush.hpp"
#include "ucp/proto/tag/tag.hpp"

#include <weft/runtime.h>

using namespace weft;
using namespace weft::ucp;

static_assert(WEFT_MAX_ADDRESS_SIZE == Address::max_size && WEFT_MAX_RKEY_SIZE == Key::max_size);

namespace {

AtomicOp op_of(const weft_atomic_t& atomic) noexcept {
    return {atomic.op == UCP_ATOMIC_OP_CSWAP ? atomic.compare : atomic.value, atomic.value,
            atomic.op, atomic.size};
}

/// Does an atomic of 4 or 8 bytes on mapped memory, if it would overtake nothing there.
[[gnu::always_inline]] inline bool applied_at_once(const Endpoint& endpoint,
                                                   const weft_atomic_t& atomic,
                                                   const rma::Target& target) noexcept {
    const Worker::ShortPath path(endpoint.worker());
    const Peer& peer = endpoint.peer();
    if (!path || ((atomic.flags & WEFT_ATOMIC_FENCED) != 0 && !rma::is_idle(peer)))
        return false;
    if (atomic.op != UCP_ATOMIC_OP_SWAP || atomic.size != 8 || atomic.result != nullptr)
        return rma::try_atomic(peer, op_of(atomic), atomic.result, target);

    // A store doesn't wait for the cache line, as an exchange would.
    std::byte* word = target.key != nullptr && !target.key->extent.needs_device_for(8)
                          ? rma::reach(peer, target, 8, remote_write)
                          : nullptr;
    if (word != nullptr)
        std::atomic_ref(*reinterpret_cast<std::uint64_t*>(word))
            .store(atomic.value, std::memory_order_release);
    return word != nullptr;
}

[[gnu::noinline]] ucs_status_ptr_t post_tracked_atomic(Endpoint& endpoint,
                                                       const weft_atomic_t& atomic,
                                                       const rma::Target& target,
                                                       const ucp_request_param_t* param) noexcept {
    WEFT_PROFILE(call, "atomic", atomic.size);
    const Worker::ScopedLock lock(endpoint.worker());
    if ((atomic.flags & WEFT_ATOMIC_FENCED) != 0) {
        rma::drain_stores();
        rma::fence(endpoint.peer());
    }
    return rma::post_atomic(endpoint, op_of(atomic),
                            abi::legacy_buffer(atomic.result, atomic.size, ucp_dt_make_contig(1)),
                            target, abi::Parameters(param).reporting(Callback::Shape::send_nbx));
}

} // namespace

WEFT_API ucs_status_ptr_t weft_atomic_nbx(ucp_ep_h ep, const weft_atomic_t* atomic,
                                          uint64_t remote_addr, ucp_rkey_h rkey,
                                          const ucp_request_param_t* param) {
    if (atomic == nullptr || atomic->size < 4 || !op_of(*atomic).fits(remote_addr)) [[unlikely]] {
        WEFT_LOG(error, "weft_atomic_nbx: give one of the API's operations, on an aligned word of "
                        "4 or 8 bytes");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    Endpoint& endpoint = Endpoint::from(ep);
    const rma::Target target = abi::target_of(remote_addr, rkey);
    if (!abi::Parameters(param).has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
        applied_at_once(endpoint, *atomic, target)) [[likely]]
        return nullptr;
    return post_tracked_atomic(endpoint, *atomic, target, param);
}

WEFT_API unsigned weft_ep_query_flags(ucp_ep_h ep) {
    const Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    Peer& peer = endpoint.peer();
    unsigned flags = 0;
    if (peer.lane.plan().attributes.maps_memory)
        flags |= WEFT_EP_SHARED_MEMORY;
    if (peer.status() == UCS_OK && peer.lane.channel().attributes().copier == uct::Copier::device)
        flags |= peer.lane.channel().capabilities().connection != nullptr ? WEFT_EP_RDMA
                                                                          : WEFT_EP_IRREVOCABLE;
    if (!peer.lane.paths.all().empty())
        flags |= WEFT_EP_CONNECTED;
    if (!rma::is_flushed(peer))
        flags |= WEFT_EP_UNFLUSHED;
    return flags;
}

WEFT_API ucs_status_t weft_ep_check(ucp_ep_h ep) {
    const Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    Peer& peer = endpoint.peer();
    if (peer.status() == UCS_OK && !peer.is_stand_in() &&
        peer.lane.plan().attributes.needs_handshake())
        peer.lane.connect_now();
    return peer.status();
}

WEFT_API void weft_ep_cancel(ucp_ep_h ep, weft_cancel_scope_t scope, ucs_status_t status) {
    if (!UCS_STATUS_IS_ERR(status)) {
        WEFT_LOG(error, "weft_ep_cancel: the status must be an error, such as UCS_ERR_CANCELED");
        return;
    }
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    // A callback may close the endpoint.
    const std::shared_ptr<Peer> peer = endpoint.peer().shared_from_this();
    if (scope == WEFT_CANCEL_PEER)
        peer->end_all_requests(status);
    else
        endpoint.end_requests(status);
}

WEFT_API void weft_request_abort(void* request) {
    Request& doomed = Request::from(request);
    const Worker::ScopedLock lock(doomed.pool->worker());
    if (doomed.peer != nullptr)
        doomed.peer->shared_from_this()->end_request(doomed, UCS_ERR_CANCELED);
    else if (doomed.kind != RequestKind::none)
        doomed.operation().cancel();
}

WEFT_API ucs_status_t weft_ep_revoke(ucp_ep_h ep) {
    return abi::catching(__func__, [&] {
        abi::require(ep, "ep");
        WorkerCore& worker = Endpoint::from(ep).worker();
        const Worker::ScopedLock lock(worker);
        // An error handler may close the endpoint.
        const std::shared_ptr<Peer> peer = Endpoint::from(ep).peer().shared_from_this();
        if (peer->is_stand_in())
            throw ucs::Error(UCS_ERR_NOT_CONNECTED,
                             "the endpoint has no peer yet; close it by force instead");
        peer->revoke(UCS_ERR_CANCELED);
        worker.context().ban(peer->id());
    });
}

WEFT_API void weft_tag_discard(ucp_worker_h worker, ucp_tag_t tag) {
    const Worker::ScopedLock lock(Worker::from(worker));
    tag::discard_unexpected(Worker::from(worker), tag);
}

WEFT_API int weft_is_host_memory(const void* address) {
    std::size_t length = 0;
    return abi::legacy_buffer(address, 0, ucp_dt_make_contig(1)).is_plain(length) ? 1 : 0;
}

WEFT_API int weft_mem_is_shared(ucp_mem_h memh) {
    return memh != nullptr && !MappedRegion::from(memh).allocator.empty() ? 1 : 0;
}

WEFT_API ucs_status_t weft_ep_rkey_unpack_indirect(ucp_ep_h ep, const void* rkey_buffer,
                                                   ucp_rkey_h* rkey_p) {
    return abi::catching(__func__, [&] {
        abi::require(ep, "ep");
        abi::require(rkey_p, "rkey_p");
        Key key = Key::unpack(rkey_buffer);
        key.parts.clear();
        Endpoint& endpoint = Endpoint::from(ep);
        const Worker::ScopedLock lock(endpoint.worker());
        *rkey_p = reinterpret_cast<ucp_rkey_h>(rma::open_key(endpoint.peer(), key));
    });
}
