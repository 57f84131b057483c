#pragma once

#include "ucp/peer/peer.hpp"

/// Messages whose data stays with the sender until the receiver has a buffer for it.
///
/// The receiver picks the way. It accepts, and the sender pushes pipelined fragments; or it reads
/// the sender's window by bulk copy, and may invite the sender to write half. It never depends on
/// the sender where it has a window: if fragments stop coming, it reads the rest.
namespace weft::ucp::rendezvous {

inline bool is_scattered(const uct::Region& region) noexcept {
    return region.pieces != 0 && region.average_piece() < uct::Region::least_direct_piece;
}

/// The kernel pins each piece by itself, which takes as long as copying a few KiB. Such data can go
/// by single copy, but a sender that is free to push it is faster.
inline bool has_short_pieces(const uct::Region& region) noexcept {
    return region.pieces > 1 && region.average_piece() < 32 * ucs::KiB;
}

/// False while the lane may yet change, since a window is good only on the channel that made it.
bool can_offer(Request& request) noexcept;

/// Names the send and opens its window, if that is not done yet. False if it has to wait.
bool prepare_offer(Request& request, wire::Offer& offer) noexcept;

/// The offer has gone: the send now waits for the receiver.
void offer_sent(Request& request) noexcept;

/// For a send that ends with `status`.
inline void close_window(uct::Channel& channel, const uct::RemoteBuffer& window,
                         Status status) noexcept {
    if (status == UCS_OK)
        channel.remote_access()->release(window);
    else
        channel.remote_access()->withdraw(window);
}

/// Takes an offer's data into a receive that is not attached yet, and sees it to its end. A
/// receive that is too short ends as truncated, and the send succeeds.
void receive(Request& request, Peer& peer, const wire::Offer& offer) noexcept;

/// The two ends of a read: it has all the data, or the sender must push what is missing.
void succeed(Request& request) noexcept;
void accept(Request& request) noexcept;

/// Ends the send without taking its data.
void decline(Peer& peer, const wire::Offer& offer, Status status) noexcept;

void on_accept(Peer& peer, const wire::Accept& header) noexcept;
void on_invite(Peer& peer, const wire::Invite& header) noexcept;
void on_done(Peer& peer, const wire::Done& header) noexcept;

// These four also take the answers to gets and atomics.
void on_data(Peer& peer, const wire::Data& header, ucs::Bytes payload) noexcept;
uct::Slice place_for(Peer& peer, const wire::Data& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::Data& header, std::size_t size) noexcept;
void on_revoke(Peer& peer, const wire::Revoke& header) noexcept;

/// Receives that are being pushed to, and could read instead.
using Watched = ucs::List<Request, InQueue>;

/// Looks at one watched receive, and starts reading if its sender has gone silent. `polled_at` is
/// from before the ports were polled, so that our own absence is not taken for the sender's.
void watch(Watched& watched, ucs::Time polled_at) noexcept;

} // namespace weft::ucp::rendezvous
