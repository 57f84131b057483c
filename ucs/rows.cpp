#include "ucs/rows.hpp"

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace weft::ucs {

namespace {

enum class Way : bool { gather, scatter };

/// How many rows ahead to prefetch into L2. The processor overlaps misses by itself, unless the
/// pitch maps all rows to a few L1 sets. The fewer the sets, the sooner prefetched lines evict one
/// another, so the distance is shorter then.
std::size_t rows_ahead(std::ptrdiff_t pitch) noexcept {
    return pitch % 4096 == 0 ? 4 : pitch % 1024 == 0 ? 16 : 0;
}

/// Copies row by row. `Width` is the rows' width, or zero if that is not known at compile time.
template <Way way, std::size_t Width>
void move_each(std::byte* packed, Rows rows) noexcept {
    const std::size_t width = Width != 0 ? Width : rows.width;
    const std::size_t ahead = rows_ahead(rows.pitch);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < rows.count; ++i, packed += width) {
        if (ahead != 0 && i + ahead < rows.count)
            __builtin_prefetch(rows[i + ahead], 0, 1);
        std::byte* to = way == Way::gather ? packed : rows[i];
        const std::byte* from = way == Way::gather ? rows[i] : packed;
        if constexpr (Width != 0)
            std::memcpy(to, from, Width);
        else
            copy(to, from, width);
    }
}

#if defined(__x86_64__)

/// How the rows that fit one vector lie in it, a bit for each unit of 1 or 4 bytes.
struct Lanes {
    Lanes(const Rows& rows, std::size_t unit) noexcept
        : count((cache_line - rows.width) / static_cast<std::size_t>(rows.pitch) + 1),
          dense(~std::uint64_t{0} >> (64 - count * rows.width / unit)) {
        const std::uint64_t row = (std::uint64_t{1} << rows.width / unit) - 1;
        for (std::size_t i = 0; i < count; ++i)
            sparse |= row << (i * static_cast<std::size_t>(rows.pitch) / unit);
    }

    std::size_t count;
    std::uint64_t dense;
    std::uint64_t sparse = 0;
};

// The next two functions move as many rows as fill whole vectors, and return their number.

template <Way way>
[[gnu::target("avx512f")]] std::size_t move_words(std::byte* packed, Rows rows) noexcept {
    const Lanes lanes(rows, 4);
    const auto dense = static_cast<__mmask16>(lanes.dense);
    const auto sparse = static_cast<__mmask16>(lanes.sparse);
    std::size_t done = 0;
    for (; done + lanes.count <= rows.count; done += lanes.count) {
        std::byte* place = packed + done * rows.width;
        if constexpr (way == Way::gather)
            _mm512_mask_storeu_epi32(
                place, dense,
                _mm512_maskz_compress_epi32(sparse, _mm512_maskz_loadu_epi32(sparse, rows[done])));
        else
            _mm512_mask_storeu_epi32(
                rows[done], sparse,
                _mm512_maskz_expand_epi32(sparse, _mm512_maskz_loadu_epi32(dense, place)));
    }
    return done;
}

template <Way way>
[[gnu::target("avx512bw,avx512vbmi2")]] std::size_t move_bytes(std::byte* packed,
                                                               Rows rows) noexcept {
    const Lanes lanes(rows, 1);
    const __mmask64 dense = lanes.dense;
    const __mmask64 sparse = lanes.sparse;
    std::size_t done = 0;
    for (; done + lanes.count <= rows.count; done += lanes.count) {
        std::byte* place = packed + done * rows.width;
        if constexpr (way == Way::gather)
            _mm512_mask_storeu_epi8(
                place, dense,
                _mm512_maskz_compress_epi8(sparse, _mm512_maskz_loadu_epi8(sparse, rows[done])));
        else
            _mm512_mask_storeu_epi8(
                rows[done], sparse,
                _mm512_maskz_expand_epi8(sparse, _mm512_maskz_loadu_epi8(dense, place)));
    }
    return done;
}

template <Way way>
std::size_t move_by_vector(std::byte* packed, const Rows& rows) noexcept {
    // Vectors beat single moves only with five rows or more in each, and with enough rows to pay
    // for computing the masks.
    constexpr std::ptrdiff_t widest_pitch = 12;
    constexpr std::size_t fewest_rows = 128;
    if (rows.pitch > widest_pitch || rows.pitch <= static_cast<std::ptrdiff_t>(rows.width) ||
        rows.count < fewest_rows)
        return 0;
    if (rows.width % 4 == 0 && rows.pitch % 4 == 0 && __builtin_cpu_supports("avx512f"))
        return move_words<way>(packed, rows);
    return __builtin_cpu_supports("avx512vbmi2") ? move_bytes<way>(packed, rows) : 0;
}

bool has_fast_strings() noexcept {
    constexpr unsigned fast_short_rep_mov = 1U << 4;
    unsigned unused = 0;
    unsigned features = 0;
    return __builtin_cpu_is("intel") &&
           __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
           (features & fast_short_rep_mov) != 0;
}

/// Scatters with Intel's string copy, which fills whole lines without fetching them first; rows
/// that lie apart are seldom in the cache. Returns false, having copied nothing, where that would
/// not be faster.
bool scatter_as_strings(const std::byte* packed, const Rows& rows) noexcept {
    static const bool fast = has_fast_strings();
    if (rows.width < KiB || !fast)
        return false;
    for (std::size_t i = 0; i < rows.count; ++i) {
        std::byte* to = rows[i];
        std::size_t size = rows.width;
        asm volatile("rep movsb" : "+D"(to), "+S"(packed), "+c"(size) : : "memory");
    }
    return true;
}

#else

template <Way way>
std::size_t move_by_vector(std::byte* /*packed*/, const Rows& /*rows*/) noexcept {
    return 0;
}

bool scatter_as_strings(const std::byte* /*packed*/, const Rows& /*rows*/) noexcept {
    return false;
}

#endif

template <Way way>
void move_rows(std::byte* packed, Rows rows) noexcept {
    if (const std::size_t done = move_by_vector<way>(packed, rows); done != 0) {
        if ((rows.count -= done) == 0)
            return;
        rows.first = rows[done];
        packed += done * rows.width;
    }
    switch (rows.width) {
    case 1: return move_each<way, 1>(packed, rows);
    case 2: return move_each<way, 2>(packed, rows);
    case 4: return move_each<way, 4>(packed, rows);
    case 8: return move_each<way, 8>(packed, rows);
    case 16: return move_each<way, 16>(packed, rows);
    case 32: return move_each<way, 32>(packed, rows);
    default: return move_each<way, 0>(packed, rows);
    }
}

} // namespace

void gather(std::byte* packed, const Rows& rows) noexcept {
    move_rows<Way::gather>(packed, rows);
}

void scatter(const std::byte* packed, const Rows& rows) noexcept {
    if (!scatter_as_strings(packed, rows))
        move_rows<Way::scatter>(const_cast<std::byte*>(packed), rows);
}

} // namespace weft::ucs
