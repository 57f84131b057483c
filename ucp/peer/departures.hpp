#pragma once

#include "ucp/request.hpp"

namespace weft::ucp {

/// Sends that have committed their last bytes to channels which had not sent them yet, and flushes
/// behind such. They go on once those bytes can no longer die with this process.
///
/// They wait in two batches: one for the channels to pass the marks that were set behind it, and
/// the next for its turn. So later traffic can't hold an earlier send up for ever.
class Departures {
public:
    bool empty() const noexcept { return marked_.empty() && unmarked_.empty(); }

    /// Its `advance` runs once it has left, and takes it off the list.
    void add(Request& request) noexcept { unmarked_.push_back(request); }

    /// Advances those that have left. True if there were any.
    bool settle(Peer& peer) noexcept;

private:
    ucs::List<Request, InQueue> marked_;
    ucs::List<Request, InQueue> unmarked_;
};

} // namespace weft::ucp
