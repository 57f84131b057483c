#pragma once

#include "ucp/proto/rma/access.hpp"

/// Fences. The lane's messages keep their order anyway, so a fence behind those alone costs nothing
/// until a direct or a striped access follows. Otherwise it is a request in the peer's queue of
/// messages, which holds back all that is behind it.
namespace weft::ucp::rma {

/// Makes this thread's stores to mapped memory visible before whatever it does next.
inline void drain_stores() noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

/// Whether a fence would have nothing to order.
inline bool is_idle(const Peer& peer) noexcept {
    return state_of(peer).accesses == 0 && state_of(peer).is_settled();
}

/// Orders the one-sided operations with a peer so far before everything that follows.
void fence(Peer& peer) noexcept;

/// For an attached request that could overtake messages: queues the fence that follows those, if
/// any, ahead of it.
void resolve_fence(Request& request) noexcept;

/// Fences if a write to these addresses could overtake a get of them; see
/// `quirks::writes_wait_for_gets`.
void order_behind_gets(Peer& peer, std::uint64_t address, Reach reach) noexcept;

/// Sees to it that all the messages so far will be confirmed, by the peer or by this side.
void ask_for_confirmation(Peer& peer) noexcept;

/// Asks the peer for that, unless it has been asked already.
void send_confirm(Peer& peer) noexcept;

} // namespace weft::ucp::rma
