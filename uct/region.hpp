#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>

namespace weft::uct {

/// Bytes in this process, in one piece or in a list of pieces. The owner keeps the bytes and the
/// list alive.
struct Region {
    /// Single copy and devices pay for each piece, so they lose to messages on smaller ones.
    static constexpr std::size_t least_direct_piece = 4096;

    void* base = nullptr;   ///< the bytes, or an array of `pieces` `iovec`s
    std::size_t pieces = 0; ///< zero when the bytes are contiguous
    std::size_t length = 0;

    std::size_t average_piece() const noexcept { return pieces == 0 ? length : length / pieces; }
    bool is_scattered() const noexcept {
        return pieces != 0 && average_piece() < least_direct_piece;
    }
};

/// Finds the byte at an offset of a region. The cost is the number of pieces between one offset
/// and the next.
class RegionWalker {
public:
    /// The longest contiguous run at `offset`, which is less than the region's length.
    std::span<std::byte> run_at(const Region& region, std::size_t offset) noexcept {
        if (region.pieces == 0)
            return {static_cast<std::byte*>(region.base) + offset, region.length - offset};
        const auto* list = static_cast<const iovec*>(region.base);
        while (offset < piece_start_)
            piece_start_ -= list[--piece_].iov_len;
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

/// Part of a region, lent for one call.
struct Slice {
    /// Lists its first bytes, as far as `room` and `limit` allow, and counts the entries used.
    /// `limit` becomes the number of bytes listed.
    std::size_t list(std::span<iovec> room, std::size_t& limit) const noexcept {
        RegionWalker fresh;
        RegionWalker& finder = walker != nullptr ? *walker : fresh;
        const std::size_t wanted = std::min(length, limit);
        std::size_t count = 0;
        for (limit = 0; limit < wanted && count < room.size(); limit += room[count++].iov_len) {
            const std::span<std::byte> run = finder.run_at(region, offset + limit);
            room[count] = {run.data(), std::min(run.size(), wanted - limit)};
        }
        return count;
    }

    /// Calls `visit` with each contiguous run and its place in the slice, while that says true.
    template <class Visit>
    bool for_each_run(Visit&& visit) const {
        RegionWalker finder;
        for (std::size_t at = 0; at < length;) {
            const std::span<std::byte> rest = finder.run_at(region, offset + at);
            const std::span<std::byte> run = rest.first(std::min(rest.size(), length - at));
            if (!visit(run, std::exchange(at, at + run.size())))
                return false;
        }
        return true;
    }

    void copy_to(std::byte* packed) const noexcept {
        for_each_run([&](std::span<std::byte> run, std::size_t at) {
            return std::memcpy(packed + at, run.data(), run.size()), true;
        });
    }

    void copy_from(const std::byte* packed) const noexcept {
        for_each_run([&](std::span<std::byte> run, std::size_t at) {
            return std::memcpy(run.data(), packed + at, run.size()), true;
        });
    }

    Region region;
    std::size_t offset = 0;
    std::size_t length = 0;
    RegionWalker* walker = nullptr; ///< the owner's, which remembers its place in a long list
};

} // namespace weft::uct
