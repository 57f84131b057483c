#include "ucp/proto/rma/state.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_device.hpp"
#include "ucp/proto/rma/recallable.hpp"

namespace weft::ucp::rma {

void PeerState::on_failed(Peer& peer) noexcept {
    if (recall)
        recall->unlink();
    if (!is_settled())
        peer.worker().state<WorkerState>().unreported_loss = peer.status();
}

void PeerState::on_endpoint_opened(Endpoint& endpoint) noexcept {
    repeats_short_puts = repeats_short_puts || endpoint.options().fails_over ||
                         endpoint.worker().context().options().client.tolerates_repeated_puts;
}

// What the peer has read and what the device has done by now are not lost with the channel.
void PeerState::on_channel_lost(Peer& peer, uct::Channel& channel) noexcept {
    if (recall && &channel == &peer.lane.channel()) {
        settle_recallable(peer);
        recall->unlink();
    }
    note_device_lost(peer, channel);
}

void PeerState::take_over(Peer& stand_in) noexcept {
    const PeerState& other = state_of(stand_in);
    accesses += other.accesses;
    gets += other.gets;
    repeats_short_puts = repeats_short_puts || other.repeats_short_puts;
    fence_waiters += other.fence_waiters;
}

} // namespace weft::ucp::rma
