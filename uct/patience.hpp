#pragma once

#include "ucs/clock.hpp"

#include <algorithm>

namespace weft::uct {

/// How long a peer gets, where a setting says `time`. One that is not `guarded` by error handling
/// gets longer: nothing is gained by haste, and it may be stopped in a debugger. Two results can be
/// added without overflow.
constexpr ucs::Duration patience(ucs::Duration time, bool guarded) noexcept {
    constexpr int unguarded_factor = 15;
    return std::min(time, ucs::Duration::max() / (2 * unguarded_factor)) *
           (guarded ? 1 : unguarded_factor);
}

} // namespace weft::uct
