#include "ucp/memory/region_table.hpp"

#include "ucs/host.hpp"

#include <utility>

namespace weft::ucp {

RegionId RegionTable::add(const Extent& extent) {
    if (!storage_)
        entries_ = reinterpret_cast<Entry*>(storage_.emplace(capacity * sizeof(Entry)).base());
    if (first_free_ == capacity && used_ == capacity)
        throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT,
                         "a context can have {} regions mapped at once; unmap some", capacity);
    const std::uint32_t index = first_free_ != capacity ? first_free_ : used_++;
    Entry& entry = entries_[index];
    if (index == first_free_)
        first_free_ = static_cast<std::uint32_t>(entry.access);
    const RegionId id{(ucs::random_id() | 1) * capacity + index};
    entry.address = extent.address;
    entry.length = extent.length;
    entry.access = extent.access;
    entry.id = static_cast<std::uint64_t>(id);
    return id;
}

void RegionTable::remove(RegionId id) noexcept {
    Entry& entry = entries_[index_of(id)];
    entry.id = 0;
    entry.access = std::exchange(first_free_, index_of(id));
}

std::optional<Extent> RegionTable::find(RegionId id) const noexcept {
    const Entry* entries = entries_;
    if (entries == nullptr || id == RegionId::none)
        return std::nullopt;
    const Entry& entry = entries[index_of(id)];
    if (RegionId{entry.id.load()} != id)
        return std::nullopt;
    const Extent extent{entry.address, entry.length, entry.access};
    // Asked again, as the entry may have been reused while it was being read.
    return RegionId{entry.id.load()} == id ? std::optional(extent) : std::nullopt;
}

} // namespace weft::ucp
