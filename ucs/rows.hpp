#pragma once

#include <cstddef>

namespace weft::ucs {

/// `count` runs of `width` bytes, each starting `pitch` bytes after the one before.
struct Rows {
    std::byte* first;
    std::size_t width;
    std::size_t count;
    std::ptrdiff_t pitch;

    std::size_t size() const noexcept { return width * count; }
    std::byte* operator[](std::size_t index) const noexcept {
        return first + static_cast<std::ptrdiff_t>(index) * pitch;
    }
};

/// Copies between rows and their `size` packed bytes. The gaps are neither read nor written.
void gather(std::byte* packed, const Rows& rows) noexcept;
void scatter(const std::byte* packed, const Rows& rows) noexcept;

} // namespace weft::ucs
