#include "team/coll/segment.hpp"

#include "ucs/host.hpp"

namespace weft::coll {

struct alignas(4 * ucs::KiB) Segment::Header {
    std::uint64_t cookie;
    std::atomic<std::int32_t> failure;
};

Segment::Geometry::Geometry(std::size_t least_capacity, std::size_t least_slice,
                            Local ranks) noexcept
    : capacity(ucs::align_up(std::max(least_capacity, ranks * least_slice), 4 * ucs::KiB)),
      slice(capacity / ranks / ucs::cache_line * ucs::cache_line) {}

Segment::Segment(const Address* address, Local size, Local self)
    : size_(size), self_(self), short_(8 * ucs::KiB, 128, size),
      long_(256 * ucs::KiB, 4 * ucs::KiB, size),
      area_size_(sizeof(Area) + (short_depth + 1) * short_.capacity +
                 (long_depth + 1) * long_.capacity),
      mapping_(address != nullptr ? ucs::SysvMapping::attach(static_cast<ucs::SysvId>(address->id))
                                  : ucs::SysvMapping::create(sizeof(Header) + size * area_size_)),
      areas_(mapping_.base() + sizeof(Header)) {
    if (address == nullptr)
        header().cookie = ucs::random_id();
    else if (mapping_.size() != sizeof(Header) + size * area_size_ ||
             header().cookie != address->cookie)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "the segment of that number is someone else's");
    own_ = &area(self);
}

Segment Segment::create(Local size) {
    return {nullptr, size, 0};
}

Segment Segment::attach(const Address& address, Local size, Local self) {
    return {&address, size, self};
}

Segment::Header& Segment::header() const noexcept {
    return *reinterpret_cast<Header*>(mapping_.base());
}

Segment::Address Segment::address() const noexcept {
    return {header().cookie, static_cast<std::int64_t>(mapping_.id())};
}

bool Segment::have_finished(std::uint64_t step) noexcept {
    // It starts with the rank that was last awaited, so that a wait polls one line.
    std::uint64_t least = step_;
    for (Local seen = 0; seen < size_; ++seen, awaited_ = next(awaited_)) {
        least = std::min(least, area(awaited_).finished.load(std::memory_order_acquire));
        if (least < step)
            return false;
    }
    all_finished_ = least;
    return true;
}

Status Segment::failure() const noexcept {
    return static_cast<Status>(header().failure.load());
}

void Segment::fail(Status status) const noexcept {
    header().failure = status;
}

} // namespace weft::coll
