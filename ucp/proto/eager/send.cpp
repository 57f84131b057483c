#include "ucp/proto/eager/send.hpp"

#include "ucp/proto/eager/state.hpp"

namespace weft::ucp::eager {

bool Send::advance() noexcept {
    if (stage_ == Stage::first)
        return send_first();
    if (stage_ == Stage::sent) {
        peer().finish_sent(request());
        return true;
    }
    const Fragment fragment = send_next(wire::More{data().offset()});
    if (fragment == Fragment::no_room)
        return false;
    after(fragment);
    return true;
}

// A one-way stream is faster by single copy, and could pile up unexpected at its receiver.
bool Send::stays_eager() noexcept {
    const std::size_t length = data().length();
    std::uint32_t& inflow = peer().state<PeerState>().inflow;
    uct::SharedMemory* shared = peer().lane.channel().capabilities().shared_memory;
    if (length >= request().attachment.plan->two_way_eager_below || length / 2 > inflow ||
        !data().contiguous() || shared == nullptr)
        return false;
    ring_only_ = shared->prefers_ring() && shared->has_room_for(length, true);
    if (!ring_only_ && !shared->has_room_for(length, false))
        return false;
    inflow -= std::min<std::uint32_t>(inflow, length);
    return true;
}

void Send::after(Fragment fragment) noexcept {
    assert(stage_ != Stage::sent && fragment != Fragment::no_room);
    stage_ = data().remaining() != 0 ? Stage::rest : Stage::sent;
    if (stage_ == Stage::rest) {
        if (fragment == Fragment::empty)
            finish(data().explain_failure());
    } else if (awaits_match_) {
        request().leave_queue();
    } else if (request().posting && !peer().send_credit.ample()) {
        // The bytes are on their way. Completing only in progress makes a caller that otherwise
        // never polls read the credit that is waiting for it, well before it runs out.
        peer().queues.push_data(request());
    } else {
        peer().finish_sent(request());
    }
}

void Send::abandon() noexcept {
    if (stage_ != Stage::rest)
        return;
    stage_ = Stage::sent;
    peer().send_control(wire::Abort{});
}

void Send::on_matched() noexcept {
    // The first fragment is matched, and the rest may be still to go.
    if (std::exchange(awaits_match_, false) && stage_ == Stage::sent && data().remaining() == 0)
        finish(UCS_OK);
}

void note_inflow(Peer& peer, std::size_t length) noexcept {
    std::uint32_t& inflow = peer.state<PeerState>().inflow;
    const std::size_t most = peer.lane.plan().two_way_eager_below;
    inflow = static_cast<std::uint32_t>(std::min(inflow + std::min(length, most), most));
}

void on_matched(Peer& peer, const wire::Matched& header) noexcept {
    if (Send* send = peer.find<Send>(header.send))
        send->on_matched();
}

} // namespace weft::ucp::eager
