#pragma once

#include "ucs/clock.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

/// What the transports that watch their peers by time have in common.
///
/// A stopped process is as silent as a dead one. So silence fails a channel only if it is guarded
/// by error handling, or is closing. Any other channel fails only on a report from the device, the
/// provider, the kernel or the peer.
namespace weft::uct {

/// The interval to use where a keepalive or time-out setting says `time`. It is longer without
/// error handling, where nothing is gained by haste. Two results can be added without overflow.
constexpr ucs::Duration liveness_interval(ucs::Duration time, bool guarded) noexcept {
    constexpr int unguarded_factor = 15;
    return std::min(time, ucs::Duration::max() / (2 * unguarded_factor)) *
           (guarded ? 1 : unguarded_factor);
}

constexpr std::string_view silent_peer_warning =
    "a peer has long been silent: it is stopped, gone or out of reach. Its endpoint has no error "
    "handling, so Weft goes on waiting; WEFT_LOG_LEVEL=diag names the peer";

/// Measures the time in which this process runs, so that a process that was stopped doesn't wake to
/// expired time-outs. A long gap between two readings counts as a short one.
class RunningClock {
public:
    /// The running time since construction.
    ucs::Duration read(ucs::Time now = ucs::now()) noexcept {
        return elapsed_ += std::min(now - std::exchange(read_at_, now), longest_gap);
    }

    ucs::Duration last_reading() const noexcept { return elapsed_; }

private:
    static constexpr ucs::Duration longest_gap = std::chrono::milliseconds(400);

    ucs::Time read_at_ = ucs::now();
    ucs::Duration elapsed_{};
};

} // namespace weft::uct
