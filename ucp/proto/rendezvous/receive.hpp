#pragma once

#include "ucp/proto/rendezvous/state.hpp"

/// The receiver's side of a message that was offered.
///
/// The receiver picks the way. It accepts, and the sender pushes fragments; or it reads the
/// sender's exposed buffer, and may invite the sender to write half. Where it can read, it never
/// depends on the sender: if fragments stop coming, it reads the rest.
namespace weft::ucp::rendezvous {

/// An offer has come through this channel.
inline void note_offer(Peer& peer, uct::Channel& channel) noexcept {
    peer.state<PeerState>().offered_on = &channel;
}

/// Takes an offer's data into a receive that is not attached yet, and sees it to its end. A
/// receive that is too short ends as truncated, and the send succeeds.
void receive(Request& request, Peer& peer, const wire::Offer& offer) noexcept;

/// Ends the send without taking its data.
void decline(Peer& peer, const wire::Offer& offer, Status status) noexcept;

/// Looks at one watched receive, and starts reading if its sender has gone silent. `polled_at` is
/// from before the ports were polled, so that our own absence is not taken for the sender's.
void watch(WorkerState& state, ucs::Time polled_at) noexcept;

void on_data(Peer& peer, const wire::Data& header, ucs::Bytes payload) noexcept;
uct::Slice place_for(Peer& peer, const wire::Data& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::Data& header, std::size_t size) noexcept;
void on_lent(Peer& peer, uct::Channel& rail, const wire::Lent& header) noexcept;
void on_revoke(Peer& peer, const wire::Revoke& header) noexcept;

} // namespace weft::ucp::rendezvous
