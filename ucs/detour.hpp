#pragma once

#include <atomic>

namespace weft::ucs {

/// The reasons for calls to leave their short paths. They share one byte, so that however many
/// there are, a short path has one branch for them all.
enum class Detour : unsigned char { trace = 1, profile = 2, find_memory_type = 4 };

inline std::atomic<unsigned char> detours{0};

inline bool any_detour() noexcept {
    return detours.load(std::memory_order_relaxed) != 0;
}

inline bool has_detour(Detour reason) noexcept {
    return (detours.load(std::memory_order_relaxed) & static_cast<unsigned char>(reason)) != 0;
}

inline void set_detour(Detour reason, bool on) noexcept {
    const auto bit = static_cast<unsigned char>(reason);
    if (on)
        detours |= bit;
    else
        detours &= static_cast<unsigned char>(~bit);
}

} // namespace weft::ucs
