#pragma once

#include "ucs/clock.hpp"

#include <algorithm>

namespace weft::fabric {

/// Paces the retries of a request that a device refuses. At first one goes at every poll. Then they
/// become rarer, because for a peer that is gone each may be another attempt to connect.
class Backoff {
public:
    /// Calls `read_clock` only after a refusal.
    template <class ReadClock>
    bool is_due(ReadClock&& read_clock) const noexcept {
        return refused_since_ == ucs::never || read_clock() >= next_try_;
    }

    ucs::Time next_try() const noexcept { return next_try_; }

    void note_success() noexcept { refused_since_ = ucs::never; }

    void note_refusal(ucs::Time now) noexcept {
        refused_since_ = std::min(refused_since_, now);
        next_try_ = now + std::min((now - refused_since_) / 8, longest_delay);
    }

private:
    static constexpr ucs::Duration longest_delay = std::chrono::milliseconds(100);

    ucs::Time refused_since_ = ucs::never;
    ucs::Time next_try_{};
};

} // namespace weft::fabric
