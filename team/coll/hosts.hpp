#pragma once

#include "team/coll/blocks.hpp"

#include <vector>

namespace weft::coll {

/// A rank's position among those of its host.
using Local = std::uint32_t;

/// A communicator's ranks, grouped by the segment that they share. A rank that shares none is a
/// host of its own. Hosts are in the order of their lowest ranks, and every rank has the same
/// table.
class Hosts {
public:
    Hosts() = default;

    /// Ranks with the same key are one host, unless that is zero.
    Hosts(std::span<const std::uint64_t> keys, Rank self);

    std::size_t count() const noexcept { return starts_.size() - 1; }
    std::size_t of(Rank rank) const noexcept { return host_of_[rank]; }

    /// In ascending order.
    std::span<const Rank> ranks(std::size_t host) const noexcept {
        return std::span(order_).subspan(starts_[host], starts_[host + 1] - starts_[host]);
    }

    std::size_t own() const noexcept { return own_; }
    std::span<const Rank> local_ranks() const noexcept { return local_ranks_; }
    Local local_of(Rank rank) const noexcept { return local_of_[rank]; }

    /// A collective's root leads its own host, and the lowest rank leads each other one.
    Rank leader(std::size_t host, Rank root) const noexcept {
        return host == of(root) ? root : order_[starts_[host]];
    }

private:
    std::vector<Rank> order_;     ///< host by host
    std::vector<Rank> starts_{0}; ///< of each host in `order_`, and then its size
    std::vector<Rank> host_of_;
    std::vector<Local> local_of_;
    std::size_t own_ = 0;
    std::span<const Rank> local_ranks_; ///< in `order_`
};

/// A buffer as a share for each host, one after the other. It owns nothing.
struct Shares {
    /// The shares from `first` up to `end`.
    Span range(std::size_t first, std::size_t end) const noexcept {
        return data.subspan(start(first), start(end) - start(first));
    }

    std::size_t start(std::size_t host) const noexcept {
        return starts != nullptr ? starts[host] : std::min(host * stride, data.size());
    }

    /// Shares of whole cache lines, and so of whole elements. The last ones may be empty.
    static Shares even(Span data, std::size_t count) noexcept {
        return {data, ucs::align_up((data.size() + count - 1) / count, ucs::cache_line)};
    }

    Span data;
    std::size_t stride = 0;
    const std::size_t* starts = nullptr; ///< in place of `stride`; it ends with the size
};

/// Where a buffer's blocks lie when they are packed host by host. Throws `std::bad_alloc`.
class HostOrder {
public:
    HostOrder(const Hosts& hosts, const Blocks& blocks);

    std::size_t size() const noexcept { return starts_.back(); }

    /// Where the original's bytes start, if they lie in this order already; else null.
    std::byte* original() const noexcept { return original_; }

    Blocks blocks(std::byte* packed) const noexcept {
        return {packed, shape_.unit, 1, shape_.counts, offsets_.data()};
    }
    Shares shares(std::byte* packed) const noexcept {
        return {{packed, size()}, 0, starts_.data()};
    }

private:
    Blocks shape_;
    std::vector<std::ptrdiff_t> offsets_;
    std::vector<std::size_t> starts_;
    std::byte* original_ = nullptr;
};

} // namespace weft::coll
