#include "ucp/proto/rma/fence.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_device.hpp"
#include "ucp/proto/rma/recallable.hpp"

namespace weft::ucp::rma {

namespace {

// Past this many requests, a fence costs less than the search for a get.
constexpr unsigned longest_search = 256;

/// While it is first in the queue of messages nothing new starts, so what it waits for only
/// shrinks.
class Fence final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::fence;

    bool advance() noexcept override {
        const PeerState& state = state_of(peer());
        if (state.unordered != 0 || !settle_device(peer()))
            return false;
        settle_recallable(peer());
        if (state.confirmed != state.sent) {
            ask_for_confirmation(peer());
            return false;
        }
        finish(UCS_OK);
        return true;
    }

    bool runs_in_background() const noexcept override { return true; }
    void release(Status /*status*/) noexcept override { --state_of(peer()).fence_waiters; }
};

void queue_fence(Peer& peer) noexcept {
    state_of(peer).fenced = false;
    Request* request = peer.worker().internal_requests.create_internal({});
    if (request == nullptr) {
        peer.condemn(UCS_ERR_NO_MEMORY, "out of memory for a fence");
    } else if (peer.attach(*request)) {
        request->stake = Stake::best_effort;
        request->start<Fence>();
        ++state_of(peer).fence_waiters;
        peer.queues.push_message(*request);
    }
}

bool may_overtake_get(const Peer& peer, std::uint64_t first, std::size_t length) noexcept {
    std::size_t unseen = state_of(peer).gets;
    unsigned searched = 0;
    for (const Attachment* each = peer.requests().last(); each != nullptr && unseen != 0;
         each = peer.requests().before(*each)) {
        const Request& request = each->request();
        if (request.kind == RequestKind::fence)
            return false;
        if (++searched > longest_search)
            return true;
        if (request.kind != RequestKind::access || !request.as<Access>().what().is_get())
            continue;
        --unseen;
        const Access& get = request.as<Access>();
        const Reach read = get.reach();
        const std::uint64_t first_read = get.what().address - read.before;
        if (first_read < first + length && first < first_read + read.length)
            return true;
    }
    return false;
}

} // namespace

void fence(Peer& peer) noexcept {
    PeerState& state = state_of(peer);
    if (peer.status() != UCS_OK)
        return;
    // Operations that are still queued could turn out to take any path.
    if (state.accesses != 0 || state.on_device || state.has_unconfirmed_stripes())
        queue_fence(peer);
    else if (state.confirmed != state.sent)
        state.fenced = true;
}

void resolve_fence(Request& request) noexcept {
    Peer& peer = *request.peer;
    if (!state_of(peer).fenced)
        return;
    queue_fence(peer);
    // Otherwise the search for a get would take this request to be ahead of the fence.
    peer.make_newest(request);
}

void order_behind_gets(Peer& peer, std::uint64_t address, Reach reach) noexcept {
    if (!may_overtake_get(peer, address - reach.before, reach.length))
        return;
    drain_stores();
    fence(peer);
}

void ask_for_confirmation(Peer& peer) noexcept {
    can_confirm_alone(state_of(peer)) ? await_reading(peer) : send_confirm(peer);
}

void send_confirm(Peer& peer) noexcept {
    PeerState& state = state_of(peer);
    if (state.asked == state.sent)
        return;
    if (state.last_stripe > state.asked)
        state.stripes_asked = state.sent;
    state.asked = state.sent;
    peer.send_control(wire::Confirm{state.sent, state.striped_out});
}

} // namespace weft::ucp::rma
