#pragma once

#include "ucp/peer/traffic.hpp"
#include "ucp/request.hpp"

namespace weft::ucp {

/// What flush and fence need to know of the one-sided operations with one peer.
struct OneSidedState {
    /// Whether a direct access may go at once, without overtaking a fence.
    bool unhindered() const noexcept { return hindrances == 0 && !fenced; }

    bool settled() const noexcept {
        return confirmed == sent && !on_device && unreported == UCS_OK;
    }

    /// Fences and the direct accesses that wait behind them, and one more for good once the peer
    /// has failed.
    std::size_t hindrances = 0;
    bool fenced = false; ///< a fence follows messages that are not confirmed yet

    std::size_t requests = 0;  ///< operations that have not ended
    std::size_t gets = 0;      ///< the gets among them
    std::size_t under_way = 0; ///< those that the order of the channel doesn't cover

    // Counts of messages that get no answer of their own.
    std::uint64_t sent = 0;
    std::uint64_t asked = 0;
    std::uint64_t confirmed = 0;
    ucs::List<Request, InQueue> flushes; ///< each waits until `confirmed` reaches its serial

    /// The lane's position behind the last operation that went to its device, until that is done.
    std::optional<std::uint64_t> on_device;
    Traffic* device_atomics = nullptr;

    Status unreported = UCS_OK; ///< for our next flush
    Status refusal = UCS_OK;    ///< for the peer's next flush
};

} // namespace weft::ucp
