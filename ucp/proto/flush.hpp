#pragma once

#include "ucp/endpoint.hpp"

/// Flushes end when everything queued before them has been delivered. They never wait for a match,
/// or for any other answer from the peer.
namespace weft::ucp::flush {

ucs_status_ptr_t endpoint(Endpoint& endpoint, const Reporting& reporting) noexcept;
ucs_status_ptr_t worker(Worker& worker, const Reporting& reporting) noexcept;

/// For an endpoint that has just been closed. A peer that is gone has nothing left to flush.
ucs_status_ptr_t before_close(Peer& peer, const Reporting& reporting) noexcept;

} // namespace weft::ucp::flush
