#pragma once

#include "ucp/peer/peer.hpp"

/// Rendezvous data that the receiver's devices read.
///
/// A window is good only on the channel that it came through, so the receiver borrows one on each
/// further rail. It never depends on the sender for that: what a rail can't do, or has not begun by
/// the time that the offer's channel is free, is read there.
namespace weft::ucp::rendezvous {

inline bool is_worth_striping(const Cursor& data) noexcept {
    return data.region().pieces == 0 && data.remaining() >= 256 * ucs::KiB;
}

/// Takes over an attached receive. False if the offer can't be read this way.
bool read_in_stripes(Request& request, const wire::Offer& offer) noexcept;

void on_borrow(Peer& peer, uct::Channel& rail, const wire::Borrow& header) noexcept;
void on_lent(Peer& peer, uct::Channel& rail, const wire::Lent& header) noexcept;

// For a send or a receive that is `striped`.

/// Stops its reads, or closes its windows.
void end_stripes(Request& request, Status status) noexcept;

/// The channel is about to go. False if the request can't go on.
bool do_without(Request& request, uct::Channel& rail) noexcept;

} // namespace weft::ucp::rendezvous
