#include "ucs/copy.hpp"

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace weft::ucs::detail {

#if defined(__x86_64__)

namespace {

[[gnu::target("avx2"), gnu::always_inline]] inline void copy_line(std::byte* to,
                                                                  const std::byte* from) noexcept {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from) + 1);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), low);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to) + 1, high);
}

// libc switches to `rep movsb` at a few KiB, which is slower on lines that another core holds.
[[gnu::target("avx2")]] void copy_avx2(std::byte* to, const std::byte* from,
                                       std::size_t size) noexcept {
    copy_line(to, from);
    // From here on, no store spans two lines.
    std::size_t done = 64 - reinterpret_cast<std::uintptr_t>(to) % 64;
    // A prefetcher runs too little ahead for lines that come from another die. Copying both halves
    // at once keeps twice as many on their way.
    if (size >= 7 * 1024) {
        const std::size_t half = (size - 1 - done) / 256 * 128;
        for (const std::size_t end = done + half; done < end; done += 128) {
            copy_line(to + done, from + done);
            copy_line(to + done + 64, from + done + 64);
            copy_line(to + done + half, from + done + half);
            copy_line(to + done + half + 64, from + done + half + 64);
            asm volatile("" ::: "memory");
        }
        done += half;
    }
    for (; done + 64 < size; done += 64) {
        copy_line(to + done, from + done);
        asm volatile("" ::: "memory"); // keeps the compiler from turning the loop into memcpy
    }
    copy_line(to + size - 64, from + size - 64);
}

} // namespace

void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    // A longer copy is not a ring's fragment, so it goes to libc, which knows when to bypass the
    // cache.
    constexpr std::size_t longest_fragment = 64 << 10;
    if (size <= longest_fragment && __builtin_cpu_supports("avx2"))
        copy_avx2(to, from, size);
    else
        std::memcpy(to, from, size);
}

#else

void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    std::memcpy(to, from, size);
}

#endif

} // namespace weft::ucs::detail

namespace weft::ucs {

void copy_past_cache(std::byte* to, const std::byte* from, std::size_t size) noexcept {
#if defined(__x86_64__)
    const auto stream_line = [](std::byte* line, const std::byte* source) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i)
            _mm_stream_si128(reinterpret_cast<__m128i*>(line) + i,
                             _mm_loadu_si128(reinterpret_cast<const __m128i*>(source) + i));
    };
    std::size_t done = 0;
    for (; done + 64 <= size; done += 64)
        stream_line(to + done, from + done);
    if (done != size) {
        // Memory takes a whole line much faster than part of one.
        std::byte last[64]{};
        copy_short(last, from + done, size % 64);
        stream_line(to + done, last);
    }
    _mm_sfence();
#else
    std::memcpy(to, from, size);
#endif
}

} // namespace weft::ucs
