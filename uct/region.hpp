#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <span>

namespace weft::uct {

/// Bytes in this process, in one piece or in a list of pieces. The owner keeps the bytes and the
/// list alive.
struct Region {
    void* base = nullptr;   ///< the bytes, or an array of `pieces` `iovec`s
    std::size_t pieces = 0; ///< zero when the bytes are contiguous
    std::size_t length = 0;

    std::size_t average_piece() const noexcept { return pieces == 0 ? length : length / pieces; }
};

/// Finds the byte at an offset of a region. Offsets that only rise cost O(1) each; going back
/// starts again from the first piece.
class RegionWalker {
public:
    /// The longest contiguous run at `offset`, which is less than the region's length.
    std::span<std::byte> run_at(const Region& region, std::size_t offset) noexcept {
        if (region.pieces == 0)
            return {static_cast<std::byte*>(region.base) + offset, region.length - offset};
        if (offset < piece_start_)
            *this = {};
        const auto* list = static_cast<const iovec*>(region.base);
        while (offset - piece_start_ >= list[piece_].iov_len)
            piece_start_ += list[piece_++].iov_len;
        const std::size_t skip = offset - piece_start_;
        return {static_cast<std::byte*>(list[piece_].iov_base) + skip,
                std::min(list[piece_].iov_len - skip, region.length - offset)};
    }

private:
    std::size_t piece_ = 0;
    std::size_t piece_start_ = 0;
};

} // namespace weft::uct
