#pragma once

#include "ucs/clock.hpp"

#include <algorithm>

namespace weft::ofi {

/// Paces the repeats of what the provider refuses. At first they go at every poll. Then they become
/// rarer, since for a peer that is gone each may be another attempt to connect.
class Retry {
public:
    bool is_due() const noexcept { return since_ == ucs::never || ucs::now() >= next_; }
    void note_success() noexcept { since_ = ucs::never; }

    void note_refusal() noexcept {
        const ucs::Time now = ucs::now();
        since_ = std::min(since_, now);
        next_ = now + std::min<ucs::Duration>((now - since_) / 8, std::chrono::milliseconds(100));
    }

private:
    ucs::Time since_ = ucs::never;
    ucs::Time next_{};
};

} // namespace weft::ofi
