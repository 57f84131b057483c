#pragma once

#include "ucp/core/endpoint.hpp"
#include "ucp/proto/rma/fence.hpp"

/// Flushes. None waits for a match. They need an answer from the peer only if one-sided operations
/// went to it as messages.
namespace weft::ucp::rma {

/// Whether a flush of this peer would have nothing to wait for or to report.
inline bool is_flushed(const Peer& peer) noexcept {
    return !peer.queues.scheduled() && peer.requests().empty() && state_of(peer).is_settled() &&
           !state_of(peer).owes_poll && !peer.channels_unflushed &&
           (!peer.is_stand_in() || peer.status() != UCS_OK);
}

/// Flushes the peer if that needs no progress, and says whether it did.
inline bool flush_at_once(Peer& peer) noexcept {
    state_of(peer).owes_poll = false;
    return is_flushed(peer);
}

/// Both end when everything before them is complete at the target, and report the first error of
/// a one-sided operation that had no request to report it through.
ucs_status_ptr_t flush(Endpoint& endpoint, const Reporting& reporting) noexcept;
ucs_status_ptr_t flush(WorkerCore& worker, const Reporting& reporting) noexcept;

/// For an endpoint that has just been closed. It only delivers: a peer that has stopped
/// progressing can't confirm, and one that is gone has nothing left to flush.
ucs_status_ptr_t flush_for_close(Peer& peer, const Reporting& reporting) noexcept;

/// Fences every peer that may have something unfinished.
void fence(WorkerCore& worker) noexcept;

void on_confirmed(Peer& peer, const wire::Confirmed& header) noexcept;

/// Ends the first flush of a close that waits only for the peer to read puts. False if there is
/// none.
bool end_closing_flush(Peer& peer) noexcept;

/// Whether `on_confirmed` would end no request of the client's.
inline bool has_no_waiting_flush(const Peer& peer) noexcept {
    return state_of(peer).flushes.empty();
}

/// For an origin that knows that many messages to have been applied. It ends the flushes that wait.
void confirm_alone(Peer& peer, std::uint64_t count) noexcept;

} // namespace weft::ucp::rma
