#pragma once

#include "ucp/endpoint.hpp"

/// Flush and fence. Neither waits for a match. They need an answer from the peer only if one-sided
/// operations went to it as messages.
namespace weft::ucp::flush {

/// Whether a flush of this peer would have nothing to wait for or to report.
inline bool is_flushed(const Peer& peer) noexcept {
    return !peer.scheduled() && !peer.has_requests() && peer.one_sided.settled() &&
           !peer.channels_unflushed && (!peer.is_stand_in() || peer.status() != UCS_OK);
}

/// Makes this thread's stores to mapped memory visible before whatever it does next.
inline void drain_stores() noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

/// Both end when everything before them is complete at the target, and report the first error of
/// a one-sided operation that had no request to report it through.
ucs_status_ptr_t endpoint(Endpoint& endpoint, const Reporting& reporting) noexcept;
ucs_status_ptr_t worker(Worker& worker, const Reporting& reporting) noexcept;

/// For an endpoint that has just been closed. It only delivers: a peer that has stopped
/// progressing can't confirm, and one that is gone has nothing left to flush.
ucs_status_ptr_t before_close(Peer& peer, const Reporting& reporting) noexcept;

/// For each peer, orders the one-sided operations so far before everything that follows.
void fence(Worker& worker) noexcept;
void fence(Peer& peer) noexcept;

inline bool is_fence(const Request& request) noexcept {
    return request.transfer.hinders && !request.transfer.one_sided;
}

/// Messages keep their order anyway, so a fence behind them waits only when a direct access is
/// about to overtake them. This starts that wait.
void resolve_fence(Peer& peer) noexcept;

/// Whether the lane's device has finished its operations. Notes their errors for the next flush.
bool settle_device(Peer& peer) noexcept;

void on_confirmed(Peer& peer, const wire::Confirmed& header) noexcept;

} // namespace weft::ucp::flush
