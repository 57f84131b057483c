#pragma once

#include "ucs/service.hpp"

#include <algorithm>

namespace weft::uct {

/// Lets the service thread tell whether a port's owner still polls, so that it can stand in when
/// not. A silent owner is noticed after one or two looks. Each takes the CPU from one that polls,
/// so they become rarer while it does.
class Attendance {
public:
    /// Whether the owner is polling, as far as is known. Like the next two, it needs the port's
    /// lock.
    bool attended() const noexcept { return attended_; }

    void note_poll(ucs::Service& service) noexcept {
        polled_.store(true, std::memory_order_relaxed);
        if (!std::exchange(attended_, true)) [[unlikely]]
            service.call_by(ucs::now() + first_look);
    }

    void note_absence() noexcept {
        attended_ = false;
        polled_ = false;
    }

    /// For the service thread, and without the lock, which a polling owner holds most of the time.
    /// If the owner has polled since the last look, asks for another and gives true.
    bool look(ucs::Service& service, ucs::Time now) noexcept {
        const bool polled = polled_.exchange(false);
        interval_ = polled ? std::min(interval_ + first_look, rarest_look) : ucs::Duration{};
        if (polled)
            service.call_by(now + interval_);
        return polled;
    }

private:
    static constexpr ucs::Duration first_look = std::chrono::milliseconds(10);
    static constexpr ucs::Duration rarest_look = std::chrono::milliseconds(40);

    bool attended_ = false;
    std::atomic<bool> polled_ = false;
    ucs::Duration interval_{};
};

} // namespace weft::uct
