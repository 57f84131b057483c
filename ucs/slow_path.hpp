#pragma once

#include <atomic>

namespace weft::ucs {

/// The reasons for calls to leave their short paths. They share one byte, so that however many
/// there are, a short path has one branch for them all.
enum class SlowPathReason : unsigned char { trace = 1, profile = 2, find_memory_type = 4 };

inline std::atomic<unsigned char> slow_path_reasons{0};

inline bool is_slow_path_forced() noexcept {
    return slow_path_reasons.load(std::memory_order_relaxed) != 0;
}

inline bool has_slow_path_reason(SlowPathReason reason) noexcept {
    return (slow_path_reasons.load(std::memory_order_relaxed) &
            static_cast<unsigned char>(reason)) != 0;
}

inline void set_slow_path_reason(SlowPathReason reason, bool on) noexcept {
    const auto bit = static_cast<unsigned char>(reason);
    if (on)
        slow_path_reasons |= bit;
    else
        slow_path_reasons &= static_cast<unsigned char>(~bit);
}

} // namespace weft::ucs
