#pragma once

#include "ucp/proto/eager/state.hpp"

/// Putting the fragments of an eager message together, for tagged and active messages alike. A peer
/// sends one such message at a time.
namespace weft::ucp::eager {

/// Whether a message of the peer's has begun and not ended.
inline bool is_assembling(const Peer& peer) noexcept {
    return peer.state<PeerState>().assembly.active();
}

/// A message has begun with fewer than its `length` bytes. Without a holder, the rest is dropped
/// until `direct_to` is called.
void begin(Peer& peer, std::size_t arrived, std::size_t length, const Holder& holder = {}) noexcept;

/// If that message is the one arriving, the rest of it is not held any more.
void stop_holding(Peer& peer, const HeldMessage& message) noexcept;

/// Attaches a receive that has taken the bytes so far, and gives it the rest.
void direct_to(Peer& peer, Request& request) noexcept;

/// Throws `std::bad_alloc`, and then has changed nothing.
void on_more(Peer& peer, const wire::More& header, ucs::Bytes payload);
uct::Slice place_for(Peer& peer, const wire::More& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::More& header, std::size_t size) noexcept;
void on_abort(Peer& peer, const wire::Abort& header) noexcept;

} // namespace weft::ucp::eager
