#pragma once

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"

#include <algorithm>
#include <memory>

namespace weft::coll {

/// A member's number in its communicator.
using Rank = std::uint32_t;

using Span = std::span<std::byte>;

/// At most `size` bytes from `offset`, which may lie past the end.
inline Span piece_of(Span bytes, std::size_t offset, std::size_t size) noexcept {
    offset = std::min(offset, bytes.size());
    return bytes.subspan(offset, std::min(size, bytes.size() - offset));
}

/// `ucs::copy` in runs that it takes for fragments. It would leave a longer one to libc, which is
/// several times slower on lines that another core holds.
[[gnu::noinline]] inline void copy_in_runs(std::byte* to, const std::byte* from,
                                           std::size_t size) noexcept {
    constexpr std::size_t run = 64 * ucs::KiB;
    for (std::size_t at = 0; at < size; at += run)
        ucs::copy(to + at, from + at, std::min(run, size - at));
}

/// For copies to or from the segment.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::size_t size) noexcept {
    size <= ucs::cache_line ? ucs::copy_short(to, from, size) : copy_in_runs(to, from, size);
}

/// Copies what fits, unless the two are the same place.
[[gnu::always_inline]] inline void copy_block(Span to, ucs::Bytes from) noexcept {
    if (to.data() != from.data())
        copy_bytes(to.data(), from.data(), std::min(to.size(), from.size()));
}

/// A buffer as a block for each rank. It owns nothing.
struct Blocks {
    /// One that gives the same block for every rank.
    static Blocks single(Span block) noexcept { return {block.data(), block.size(), 0}; }

    Span operator[](Rank rank) const noexcept {
        const std::size_t size = counts != nullptr ? counts[rank] * unit : unit;
        const auto index = offsets != nullptr ? static_cast<std::size_t>(offsets[rank]) : rank;
        // The base may be null, with whole addresses as offsets.
        return {reinterpret_cast<std::byte*>(ucs::address_of(base) + index * stride), size};
    }

    std::byte* base = nullptr;
    std::size_t unit = 0;   ///< bytes for each count; without `counts`, of each block
    std::size_t stride = 0; ///< bytes for each offset; without `offsets`, for each rank
    const std::size_t* counts = nullptr;
    const std::ptrdiff_t* offsets = nullptr;
};

/// Uninitialised memory for the length of a task. Throws `std::bad_alloc`.
class Scratch {
public:
    explicit Scratch(std::size_t size)
        : bytes_(size != 0 ? new std::byte[size] : nullptr), size_(size) {}

    Span bytes() const noexcept { return {bytes_.get(), size_}; }

private:
    std::unique_ptr<std::byte[]> bytes_;
    std::size_t size_;
};

} // namespace weft::coll
