#pragma once

#include "ucp/proto/rma/access.hpp"

/// Short puts and gets to memory that only single copy reaches. While the target polls, a message
/// is several times faster than that system call. So they go as messages that can be taken back
/// (`uct::Recall`). If the target has not read them in the time that the system calls would have
/// taken, the origin recalls them and does the copies itself. It then keeps to single copy for a
/// number of operations, which doubles with each recall.
///
/// Such a message is sent only while every other counted message is confirmed. So a recall never
/// overtakes one, and a flush needs no answer: the origin sees how far the target has read.
namespace weft::ucp::rma {

constexpr std::size_t max_recallable = 64 * ucs::KiB;

/// Sends a put of plain bytes with no request, if it can go this way now.
bool try_put_recallable(Peer& peer, const RemoteKey& key, std::uint64_t address,
                        ucs::Bytes bytes) noexcept;

/// Whether a put or get of plain bytes is likely to go this way now.
bool is_recallable(const Peer& peer, const RemoteKey& key, std::size_t length) noexcept;

/// Starts an admitted put or get that single copy could do. False if it has to go that way.
bool start_recallable(Request& request, const Description& what, const RemoteKey& key) noexcept;

/// Whether the origin can see for itself when all that is unconfirmed has been done.
inline bool can_confirm_alone(const PeerState& state) noexcept {
    return state.recall && state.confirmed >= state.recall->last_unrecallable &&
           state.unordered == state.recall->gets;
}

/// Has progress confirm all the messages so far. Only if `can_confirm_alone`.
void await_reading(Peer& peer) noexcept;

/// For a direct access that should not overtake recallable puts: waits a few microseconds for the
/// target to read them, and otherwise recalls them. It runs no callback, and may leave some.
void settle_recallable(Peer& peer) noexcept;

} // namespace weft::ucp::rma
