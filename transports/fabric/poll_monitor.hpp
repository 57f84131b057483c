#pragma once

#include "ucs/clock.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

namespace weft::fabric {

/// Lets the service thread tell whether a port's owner still polls. An owner that has stopped is
/// noticed after one or two looks. Each look takes the CPU from an owner that polls, so looks
/// become rarer while it does. Every call but `look` needs the port's lock.
class PollMonitor {
public:
    static constexpr ucs::Duration first_delay = std::chrono::milliseconds(10);

    bool owner_polls() const noexcept { return owner_polls_; }

    /// True if the owner has just resumed. The caller then arranges a look after `first_delay`.
    [[nodiscard]] bool note_poll() noexcept {
        polled_.store(true, std::memory_order_relaxed);
        return !std::exchange(owner_polls_, true);
    }

    void note_absence() noexcept {
        owner_polls_ = false;
        polled_ = false;
    }

    /// For the service thread. Gives the delay until the next look, or nothing if the owner has not
    /// polled since the last one.
    std::optional<ucs::Duration> look() noexcept {
        if (polled_.exchange(false))
            return delay_ = std::min(delay_ + first_delay, longest_delay);
        delay_ = {};
        return std::nullopt;
    }

private:
    static constexpr ucs::Duration longest_delay = std::chrono::milliseconds(40);

    bool owner_polls_ = false;
    std::atomic<bool> polled_ = false;
    ucs::Duration delay_{};
};

} // namespace weft::fabric
