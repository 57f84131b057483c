#pragma once

#include "ucp/wire/messages.hpp"
#include "ucs/mapping.hpp"

#include <atomic>
#include <cstdint>
#include <optional>

namespace weft::ucp {

enum Access : std::uint32_t {
    remote_read = 1,
    remote_write = 2,
    atomics_by_device = 4, ///< see `Extent::needs_device_for`
    on_accelerator = 8,    ///< only its owner can reach it, by staging
};

/// The addresses of a region in its owner, and what peers may do there.
struct Extent {
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint64_t access = 0;

    bool covers(std::uint64_t start, std::uint64_t size) const noexcept {
        return start - address <= length && size <= length - (start - address);
    }

    /// Whether one device does the atomics of this size, and no CPU may. A device works on 8 bytes,
    /// so on a shorter word it could undo a store to its neighbour.
    bool needs_device_for(std::size_t size) const noexcept {
        return (access & atomics_by_device) != 0 && size == sizeof(std::uint64_t);
    }

    bool is_on_accelerator() const noexcept { return (access & on_accelerator) != 0; }

    bool allows(std::uint64_t start, std::uint64_t size, std::uint32_t wanted) const noexcept {
        return covers(start, size) && (access & wanted) == wanted;
    }
};

/// A context's mapped regions, as its workers look them up for their peers. Lookups take no lock.
/// Changes need one, which is the caller's.
class RegionTable {
public:
    static constexpr std::uint32_t capacity = 1U << 20;

    /// Throws `ucs::Error` when the table is full.
    RegionId add(const Extent& extent);
    void remove(RegionId id) noexcept;

    std::optional<Extent> find(RegionId id) const noexcept;

    /// Holds the id for as long as the region is mapped. Only for a region that was found.
    const std::atomic<std::uint64_t>& state_of(RegionId id) const noexcept {
        return entries_[index_of(id)].id;
    }

private:
    struct Entry {
        std::atomic<std::uint64_t> id;
        std::atomic<std::uint64_t> address;
        std::atomic<std::uint64_t> length;
        std::atomic<std::uint64_t> access; ///< of a free entry: the next free one's index
    };

    static std::uint32_t index_of(RegionId id) noexcept {
        return static_cast<std::uint64_t>(id) % capacity;
    }

    std::optional<ucs::Mapping> storage_; ///< made for the first region
    std::atomic<Entry*> entries_ = nullptr;
    std::uint32_t used_ = 0;
    std::uint32_t first_free_ = capacity;
};

} // namespace weft::ucp
