#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::ucp {

/// For how many seconds a request or a held message has waited. Nothing reads a clock when it is
/// made: its worker's upkeep counts the time from when it first sees it. It stops at 18 hours.
class Age {
public:
    void add(std::uint64_t elapsed) noexcept {
        count_ = static_cast<std::uint16_t>(
            count_ == 0 ? 1 : std::min<std::uint64_t>(count_ + elapsed, UINT16_MAX));
    }

    /// `elapsed` is the time since the last `add`.
    std::uint64_t seconds(std::uint64_t elapsed) const noexcept {
        return count_ == 0 ? 0 : count_ - 1 + elapsed;
    }

private:
    std::uint16_t count_ = 0; ///< zero until it is seen, and then one more than the seconds
};

} // namespace weft::ucp
