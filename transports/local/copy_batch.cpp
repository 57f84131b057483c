#include "transports/local/copy_batch.hpp"

#include "ucs/profile/profile.hpp"

#include <limits>

namespace weft::local {

namespace {

constexpr std::size_t pieces_per_fetch = 256;

void append(std::vector<iovec>& list, void* base, std::size_t size) noexcept {
    if (!list.empty() &&
        ucs::address_of(list.back().iov_base) + list.back().iov_len == ucs::address_of(base))
        list.back().iov_len += size;
    else
        list.push_back({base, size});
}

} // namespace

iovec RemoteRegion::run_at(AddressSpace& space, std::size_t offset) noexcept {
    if (pieces_ == 0)
        return {reinterpret_cast<void*>(base_ + offset), std::numeric_limits<std::size_t>::max()};
    if (offset < piece_start_)
        piece_ = piece_start_ = 0;
    for (; piece_ < pieces_; ++piece_) {
        if (own_list_ == nullptr && piece_ - first_fetched_ >= fetched_.size() && !fetch(space))
            break;
        const iovec& piece =
            own_list_ != nullptr ? own_list_[piece_] : fetched_[piece_ - first_fetched_];
        const std::size_t skip = offset - piece_start_;
        if (skip < piece.iov_len)
            return {reinterpret_cast<void*>(ucs::address_of(piece.iov_base) + skip),
                    piece.iov_len - skip};
        piece_start_ += piece.iov_len;
    }
    return {};
}

bool RemoteRegion::fetch(AddressSpace& space) noexcept {
    try {
        fetched_.resize(std::min<std::size_t>(pieces_ - piece_, pieces_per_fetch));
    } catch (const std::bad_alloc&) {
        return false;
    }
    first_fetched_ = piece_;
    const iovec here{fetched_.data(), fetched_.size() * sizeof(iovec)};
    const iovec there{reinterpret_cast<void*>(base_ + piece_ * sizeof(iovec)), here.iov_len};
    if (space.move(Direction::read, {&here, 1}, {&there, 1}) == UCS_OK)
        return true;
    fetched_.clear();
    return false;
}

CopyBatch::CopyBatch(std::size_t max_iov) : max_iov_(max_iov) {
    local_.reserve(max_iov);
    remote_.reserve(max_iov);
}

void CopyBatch::begin(AddressSpace& space, Direction direction) noexcept {
    space_ = &space;
    direction_ = direction;
    status_ = UCS_OK;
}

void CopyBatch::add(CopyEnds& ends, Extent extent) noexcept {
    while (!extent.empty() && status_ == UCS_OK) {
        const std::span<std::byte> here = ends.walker.run_at(ends.local, extent.start);
        const iovec there = ends.remote.run_at(*space_, extent.start);
        const std::size_t size = std::min({extent.size(), here.size(), there.iov_len});
        if (size == 0) {
            status_ = UCS_ERR_INVALID_ADDR;
            return;
        }
        append(local_, here.data(), size);
        append(remote_, there.iov_base, size);
        extent.start += size;
        size_ += size;
        if (local_.size() == max_iov_ || remote_.size() == max_iov_)
            flush();
    }
}

uct::Status CopyBatch::end() noexcept {
    flush();
    return status_;
}

void CopyBatch::flush() noexcept {
    if (status_ == UCS_OK && !local_.empty()) {
        WEFT_PROFILE(protocol, "single copy", size_);
        status_ = space_->move(direction_, local_, remote_);
    }
    size_ = 0;
    local_.clear();
    remote_.clear();
}

} // namespace weft::local
