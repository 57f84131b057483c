#include "ucp/proto/rma/access.hpp"

#include "ucp/core/composite.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

void Access::admit(Peer& peer, const Description& what) noexcept {
    ++state_of(peer).accesses;
    state_of(peer).gets += what.is_get() ? 1 : 0;
    if (what.remote_type != nullptr)
        what.remote_type->retain();
}

void Access::release(Status status) noexcept {
    PeerState& state = state_of(peer());
    assert(state.accesses != 0);
    --state.accesses;
    state.gets -= what_.is_get() ? 1 : 0;
    state.unordered -= order_ != Order::in_lane ? 1 : 0;
    if (order_ == Order::off_lane) {
        --state.off_lane;
        while (Request* flush = state.parked_flushes.first())
            peer().queues.push_data(*flush);
    }
    if (what_.remote_type != nullptr)
        what_.remote_type->release();
    if (status != UCS_OK && status != UCS_ERR_CANCELED && Composite::is_unheard(request()))
        state.unreported = status;
}

// The progress thread runs no client code.
bool Access::runs_in_background() const noexcept {
    return request().released && !data().calls_client() &&
           request().callback.shape == Callback::Shape::none;
}

Layout Access::remote_layout() const noexcept {
    const Layout& one = what_.remote_type->layout;
    return one.repeated(data().length() / one.size()).value_or(one);
}

uct::Region Access::remote_list() const noexcept {
    assert(what_.is_listed);
    const uct::Region& local = data().region();
    return {static_cast<iovec*>(local.base) + local.pieces, local.pieces, local.length};
}

Reach Access::reach() const noexcept {
    if (what_.is_listed) {
        const uct::Region list = remote_list();
        return {0, static_cast<const iovec*>(list.base)[list.pieces].iov_len};
    }
    if (what_.remote_type == nullptr)
        return {0, what_.is_atomic() ? what_.atomic.size : data().length()};
    const Layout layout = remote_layout();
    return {layout.before(), layout.reach()};
}

void Access::loosen(Order order) noexcept {
    if (order <= order_)
        return;
    state_of(peer()).unordered += order_ == Order::in_lane ? 1 : 0;
    state_of(peer()).off_lane += order == Order::off_lane ? 1 : 0;
    order_ = order;
}

void Access::trace(std::string_view path) const noexcept {
    WEFT_LOG(data, "{} of {} bytes at {:#x} in {}: {}", what_.name(),
             what_.is_atomic() ? what_.atomic.size : data().length(), what_.address,
             peer().describe(), path);
}

// A peer that leaves in good order unmaps its memory first. Programs then have to hear that it has
// left: NIXL reconnects after that error, and not after a bad address.
Status refuse_closed(const char* what, const Peer& peer) noexcept {
    const uct::SharedMemory* shared = peer.lane.channel().capabilities().shared_memory;
    if (peer.status() != UCS_OK || (shared != nullptr && shared->has_peer_left())) {
        if (!peer.is_guarded())
            WEFT_LOG(error, "a {} failed: {} is gone; don't use its key any more", what,
                     peer.describe());
        return peer.status() != UCS_OK ? peer.status() : UCS_ERR_CONNECTION_RESET;
    }
    WEFT_LOG(error, "a {} failed: {} has unmapped that memory; don't use its key any more", what,
             peer.describe());
    return UCS_ERR_INVALID_ADDR;
}

} // namespace weft::ucp::rma
