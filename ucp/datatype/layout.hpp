#pragma once

#include "ucs/bytes.hpp"
#include "ucs/rows.hpp"

#include <weft/datatype.h>

#include <algorithm>
#include <array>
#include <utility>

namespace weft::ucp {

/// Where the bytes of a strided buffer are, from the address of the first: contiguous blocks,
/// repeated by each level in turn. Levels that continue one another are merged. Every size and
/// distance in it fits a `ptrdiff_t`.
class Layout {
public:
    using Level = weft_dt_level_t;
    static constexpr std::size_t max_levels = WEFT_DT_MAX_LEVELS;

    /// Nothing if there are too many levels, or it is too large.
    static std::optional<Layout> make(std::size_t element, std::span<const Level> levels) noexcept;

    /// With its outermost count multiplied; nothing if that is too large.
    std::optional<Layout> repeated(std::size_t count) const noexcept;

    /// The form on the wire, and back. `decode` gives nothing for what is no layout.
    ucs::Bytes encoded() const noexcept;
    static std::optional<Layout> decode(ucs::Bytes bytes) noexcept;

    std::size_t size() const noexcept { return size_; }
    std::size_t block() const noexcept { return shape_.block; }
    bool is_contiguous() const noexcept { return size_ == shape_.block; }

    /// It lies within `reach` bytes, from `before` bytes ahead of the first.
    std::size_t before() const noexcept { return before_; }
    std::size_t reach() const noexcept { return reach_; }

    /// Whether it has any byte twice.
    bool overlaps() const noexcept;

    /// Calls `visit` with the `ucs::Rows` that make up `size` bytes from `offset`, in order. These
    /// may go past the outermost count, so a type's layout serves for every repeat of it.
    template <class Visit>
    void for_each_rows(void* base, std::size_t offset, std::size_t size, Visit&& visit) const;

    void pack(void* base, std::size_t offset, std::span<std::byte> target) const noexcept;
    void unpack(void* base, std::size_t offset, ucs::Bytes source) const noexcept;

private:
    bool measure() noexcept;
    std::span<const Level> levels() const noexcept { return {shape_.levels.data(), depth_}; }

    struct {
        std::size_t block;
        std::array<Level, max_levels> levels; ///< from the innermost
    } shape_{};
    std::size_t depth_ = 0;
    std::size_t size_ = 0;
    std::size_t before_ = 0;
    std::size_t reach_ = 0;
};

template <class Visit>
void Layout::for_each_rows(void* base, std::size_t offset, std::size_t size, Visit&& visit) const {
    // Unsigned, since a step past the last row may leave the address space.
    std::uintptr_t place = ucs::address_of(base);
    const auto rows = [&](std::size_t skip, std::size_t width, std::size_t count) {
        visit(ucs::Rows{reinterpret_cast<std::byte*>(place + skip), width, count,
                        shape_.levels[0].stride});
    };
    if (size == 0)
        return;
    if (depth_ == 0)
        return rows(offset, size, 1);

    const auto count_of = [&](std::size_t level) {
        return level + 1 < depth_ ? shape_.levels[level].count : SIZE_MAX;
    };
    const auto stride_of = [&](std::size_t level) {
        return static_cast<std::uintptr_t>(shape_.levels[level].stride);
    };
    std::array<std::size_t, max_levels> index{};
    const std::size_t block = shape_.block;
    for (std::size_t level = 0, blocks = offset / block; blocks != 0; ++level) {
        index[level] = blocks % count_of(level);
        blocks /= count_of(level);
        place += index[level] * stride_of(level);
    }
    const auto advance = [&](std::size_t blocks) {
        index[0] += blocks;
        place += blocks * stride_of(0);
        for (std::size_t level = 0; index[level] == count_of(level); ++level) {
            place += stride_of(level + 1) - std::exchange(index[level], 0) * stride_of(level);
            ++index[level + 1];
        }
    };

    if (const std::size_t skip = offset % block; skip != 0) {
        const std::size_t rest = std::min(block - skip, size);
        rows(skip, rest, 1);
        size -= rest;
        advance(1);
    }
    for (std::size_t whole = size / block; whole != 0;) {
        const std::size_t count = std::min(whole, count_of(0) - index[0]);
        rows(0, block, count);
        whole -= count;
        advance(count);
    }
    if (size % block != 0)
        rows(0, size % block, 1);
}

} // namespace weft::ucp
