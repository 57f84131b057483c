#pragma once

#include "ucp/core/endpoint.hpp"

namespace weft::ucp {

enum class CloseMode : bool {
    /// Ends when what is queued has been delivered. Sends that nobody has matched yet go on after
    /// it.
    graceful,
    /// Cancels what has been posted on the endpoint.
    force,
};

/// Destroys the endpoint before it returns. Inside a function of a generic datatype, it leaves all
/// that to the next progress.
ucs_status_ptr_t close_endpoint(Endpoint& endpoint, CloseMode mode,
                                const Reporting& reporting = {}) noexcept;

/// The peer has closed its end of a connection that was made through a listener.
void on_hangup(Peer& peer, const wire::Hangup& hangup) noexcept;

} // namespace weft::ucp
