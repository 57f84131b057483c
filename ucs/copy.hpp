#pragma once

#include "ucs/processor.hpp"

#include <atomic>
#include <cstddef>
#include <cstring>

namespace weft::ucs {

namespace detail {

/// Copies `size` bytes, from `N` to `2 * N`, as two moves that may overlap.
template <std::size_t N>
[[gnu::always_inline]] inline void copy_ends(std::byte* to, const std::byte* from,
                                             std::size_t size) noexcept {
    std::memcpy(to, from, N);
    std::memcpy(to + size - N, from + size - N, N);
}

void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept;

} // namespace detail

/// `copy`, for at most 128 bytes.
[[gnu::always_inline]] inline void copy_short(void* target, const void* source,
                                              std::size_t size) noexcept {
    auto* to = static_cast<std::byte*>(target);
    const auto* from = static_cast<const std::byte*>(source);
    if (size > 8) {
        if (size <= 16)
            detail::copy_ends<8>(to, from, size);
        else if (size <= 32)
            detail::copy_ends<16>(to, from, size);
        else if (size <= 64)
            detail::copy_ends<32>(to, from, size);
        else
            detail::copy_ends<64>(to, from, size);
    } else if (size == 8) {
        std::memcpy(to, from, 8);
    } else if (size > 4) {
        detail::copy_ends<4>(to, from, size);
    } else if (size == 4) {
        std::memcpy(to, from, 4);
    } else if (size > 1) {
        std::memcpy(to, from, 2);
        if (size == 3)
            to[2] = from[2];
    } else if (size == 1) {
        *to = *from;
    }
}

/// `memcpy` for bytes on their way to or from another core's cache. Either pointer may be null
/// when `size` is zero. A word of 1, 2, 4 or 8 bytes is stored exactly once, since its reader may
/// be waiting to reset it.
[[gnu::always_inline]] inline void copy(void* target, const void* source,
                                        std::size_t size) noexcept {
    if (size > 64)
        detail::copy_long(static_cast<std::byte*>(target), static_cast<const std::byte*>(source),
                          size);
    else
        copy_short(target, source, size);
}

/// Copies to memory, where the processor can do that without taking the lines into its cache. The
/// target starts a line, and is overwritten to the end of its last one. The stores are ordered
/// before later ones.
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t size) noexcept;

/// Waits until other cores can see every earlier store, of either kind.
inline void await_stores() noexcept {
#if defined(__x86_64__)
    asm volatile("mfence" ::: "memory");
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// Starts taking a cache line for writing, so that a later store to it need not wait.
inline void prefetch_for_write(const std::byte* line) noexcept {
#if defined(__x86_64__)
    // The builtin gives a read prefetch unless the build targets a newer processor. Those that
    // lack this instruction run it as a no-op.
    asm volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/// Gets exclusive ownership of a cache line by storing to it, which may overwrite one byte. A
/// prefetch is better where it works, as later stores don't wait for it.
inline void take_line(std::byte* line) noexcept {
    if (processor::prefetch_takes_shared_lines())
        prefetch_for_write(line);
    else
        *static_cast<volatile std::byte*>(line) = {};
}

} // namespace weft::ucs
