#pragma once

#include "transports/local/address_space.hpp"
#include "transports/local/copy_state.hpp"
#include "uct/region.hpp"

#include <vector>

namespace weft::local {

/// A `uct::Region` in another address space. Its list of pieces is fetched a little at a time, so
/// the memory that it takes here is bounded.
class RemoteRegion {
public:
    RemoteRegion() = default;
    RemoteRegion(std::uint64_t base, std::uint64_t pieces) noexcept
        : base_(base), pieces_(pieces) {}

    /// For a list that is in this process already, and outlives this object.
    explicit RemoteRegion(const uct::Region& list) noexcept
        : pieces_(list.pieces), own_list_(static_cast<const iovec*>(list.base)) {}

    /// The longest contiguous run at `offset`; empty if the list is unreadable or ends before it.
    iovec run_at(AddressSpace& space, std::size_t offset) noexcept;

    std::size_t pieces() const noexcept { return pieces_; }

private:
    bool fetch(AddressSpace& space) noexcept;

    std::uint64_t base_ = 0;
    std::uint64_t pieces_ = 0;
    const iovec* own_list_ = nullptr;
    std::size_t piece_ = 0;
    std::size_t piece_start_ = 0;
    std::size_t first_fetched_ = 0;
    std::vector<iovec> fetched_;
};

/// The two ends of one transfer.
struct CopyEnds {
    uct::Region local;
    uct::RegionWalker walker;
    RemoteRegion remote;
};

/// Gathers extents of several transfers into as few system calls as the IOV limit allows. The
/// batch succeeds or fails as a whole.
class CopyBatch {
public:
    explicit CopyBatch(std::size_t max_iov);

    void begin(AddressSpace& space, Direction direction) noexcept;
    void add(CopyEnds& ends, Extent extent) noexcept;
    uct::Status end() noexcept;

private:
    void flush() noexcept;

    std::size_t max_iov_;
    std::size_t size_ = 0;
    std::vector<iovec> local_;
    std::vector<iovec> remote_;
    AddressSpace* space_ = nullptr;
    Direction direction_ = Direction::read;
    uct::Status status_ = UCS_OK;
};

} // namespace weft::local
