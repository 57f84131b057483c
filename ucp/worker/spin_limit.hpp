#pragma once

#include "ucs/clock.hpp"

#include <algorithm>

namespace weft::ucp {

/// Tells a thread that keeps polling in vain when to yield, as whoever it waits for may need its
/// CPU. The spins between yields double, so a thread that works between its polls keeps its share.
class SpinLimit {
public:
    /// A poll has done something.
    void reset() noexcept {
        spin_ = first_spin;
        deadline_ = ucs::never;
    }

    bool is_reached(ucs::Time now) noexcept {
        if (deadline_ == ucs::never)
            deadline_ = now + spin_;
        if (now < deadline_)
            return false;
        // The next spin is timed from when the thread runs again.
        deadline_ = ucs::never;
        spin_ = std::min(2 * spin_, longest_spin);
        return true;
    }

private:
    static constexpr ucs::Duration first_spin = std::chrono::microseconds(20);
    static constexpr ucs::Duration longest_spin = std::chrono::milliseconds(1);

    ucs::Duration spin_ = first_spin;
    ucs::Time deadline_ = ucs::never;
};

} // namespace weft::ucp
