#pragma once

#include "team/groups.hpp"

#include <exception>

namespace weft::team {

/// The memory that a member brings to a region.
struct RegionRequest {
    void* address = nullptr; ///< null with `allocate`
    std::size_t size = 0;
    bool allocate = false;
};

/// A place in a member's memory.
struct Target {
    ucp_rkey_h key = nullptr;
    std::uint64_t address = 0;
    bool is_mapped = false; ///< loads and stores reach it
};

/// This member's part of some symmetric memory, and the keys to the others'.
struct Region {
    struct Holder {
        weft_member_t id;
        std::uint64_t address;
        OwnedKey key; ///< null if the member is lost
        bool is_mapped = false;
    };

    Region(ucp_context_h context, const RegionRequest& request);

    bool covers(std::uintptr_t address, std::size_t length) const noexcept {
        return address - base <= size && length <= size - (address - base);
    }

    /// Null if that member has no part in it.
    [[gnu::always_inline]] const Holder* holder(weft_member_t id) const noexcept {
        if (id < holders.size() && holders[id].id == id)
            return &holders[id];
        const auto found = std::ranges::lower_bound(holders, id, {}, &Holder::id);
        return found != holders.end() && found->id == id ? &*found : nullptr;
    }

    MappedMemory memory;
    std::uintptr_t base;
    std::size_t size;
    bool is_on_host;
    std::vector<Holder> holders; ///< in ascending order of id, and all in the roster
};

/// The team's symmetric memory. It owns the regions. Every call needs the team's lock, and throws
/// `ucs::Error`.
class Regions {
public:
    explicit Regions(Team& team) noexcept : team_(team) {}

    // Collective.
    void* add(Group& group, const RegionRequest& request);
    void share(Group& group, const void* base);
    void release(const void* base);

    /// The region that has these bytes of ours.
    [[gnu::always_inline]] const Region& containing(std::uintptr_t address, std::size_t length) {
        const bool is_last =
            last_used_ != nullptr && last_used_->covers(address, std::max<std::size_t>(length, 1));
        return is_last ? *last_used_ : search(address, length);
    }

    /// Where some bytes of one of our regions are at a member.
    [[gnu::always_inline]] Target target(const Member& member, const void* local,
                                         std::size_t length) {
        const std::uintptr_t address = ucs::address_of(local);
        const Region& region = containing(address, length);
        const Region::Holder* holder = region.holder(member.id);
        if (holder == nullptr) [[unlikely]]
            throw_unshared(member, region);
        return {holder->key.get(), holder->address + (address - region.base), holder->is_mapped};
    }

    /// The address of some bytes at an offset of the region that starts at `base`.
    void* at(const void* base, std::size_t offset, std::size_t length) const;
    void* local_address(const Member& member, std::uint64_t remote) const;

    /// Drops the keys of a member that has been removed.
    void forget(Member& member) noexcept;

private:
    const Region& search(std::uintptr_t address, std::size_t length);
    Region& starting_at(const void* base) const;
    void check_free(const RegionRequest& request) const;
    void exchange(Group& group, Region* region, std::exception_ptr own_error);
    void drop(Region& region) noexcept;
    void clear_holders(Region& region) noexcept;
    [[noreturn, gnu::cold]] static void throw_unshared(const Member& member, const Region& region);

    Team& team_;
    std::map<std::uintptr_t, std::shared_ptr<Region>, std::greater<>> by_base_;
    const Region* last_used_ = nullptr;
};

} // namespace weft::team
