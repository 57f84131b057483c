#include "team/regions.hpp"

#include "team/team.hpp"

namespace weft::team {

namespace {

/// What each member brings to an allocation.
struct Contribution {
    std::int64_t status;
    std::uint64_t size;
    std::uint64_t address;
    std::uint64_t notices_address;
    PackedKey key;
    PackedKey notices_key;
};

/// Unpacks a member's keys. If that member could not stop this one's direct access to its memory,
/// by a notice of our removal or by hanging up, this one gets none.
Region::Holder open_keys(Member& member, const Contribution& part, bool can_be_notified) {
    ucp_rkey_h key = nullptr;
    if (!member.notices) {
        check(ucp_ep_rkey_unpack(member.endpoint, part.notices_key.data(), &key));
        member.notices = {OwnedKey(key), part.notices_address};
    }
    const unsigned flags = weft_ep_query_flags(member.endpoint);
    const bool indirect = (flags & WEFT_EP_IRREVOCABLE) != 0 ||
                          (!can_be_notified && (flags & WEFT_EP_SHARED_MEMORY) != 0);
    check(indirect ? weft_ep_rkey_unpack_indirect(member.endpoint, part.key.data(), &key)
                   : ucp_ep_rkey_unpack(member.endpoint, part.key.data(), &key));
    void* mapped = nullptr;
    return {member.id, part.address, OwnedKey(key),
            ucp_rkey_ptr(key, part.address, &mapped) == UCS_OK};
}

} // namespace

Region::Region(ucp_context_h context, const RegionRequest& request)
    : memory(context, request.address, request.size,
             UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE |
                 UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE),
      base(ucs::address_of(memory.address())), size(request.size),
      is_on_host(weft_is_host_memory(memory.address()) != 0) {}

const Region& Regions::search(std::uintptr_t address, std::size_t length) {
    const auto found = by_base_.lower_bound(address);
    if (found == by_base_.end() || !found->second->covers(address, length))
        throw ucs::Error(UCS_ERR_OUT_OF_RANGE,
                         "{} bytes at {:#x} are not inside a region of the team; name the place in "
                         "memory from weft_team_alloc or weft_team_register",
                         length, address);
    return *(last_used_ = found->second.get());
}

Region& Regions::starting_at(const void* base) const {
    const auto found = by_base_.find(ucs::address_of(base));
    if (found == by_base_.end())
        throw ucs::Error(
            UCS_ERR_OUT_OF_RANGE,
            "no region of the team starts at {}; pass what was allocated or registered", base);
    return *found->second;
}

void* Regions::at(const void* base, std::size_t offset, std::size_t length) const {
    const Region& region = starting_at(base);
    if (!region.covers(region.base + offset, length))
        throw ucs::Error(UCS_ERR_OUT_OF_RANGE, "{} bytes at offset {} are outside a region of {}",
                         length, offset, region.size);
    return reinterpret_cast<void*>(region.base + offset);
}

void* Regions::local_address(const Member& member, std::uint64_t remote) const {
    if (auto found = member.regions.upper_bound(remote); found != member.regions.begin())
        if (const auto [start, region] = *--found; remote - start < region->size)
            return reinterpret_cast<void*>(region->base + (remote - start));
    throw ucs::Error(UCS_ERR_OUT_OF_RANGE, "{:#x} is in no region that member {} shares with us",
                     remote, member.id);
}

void Regions::throw_unshared(const Member& member, const Region& region) {
    throw ucs::Error(
        UCS_ERR_OUT_OF_RANGE,
        "member {} has no part in the region at {:#x}; include it with weft_team_share", member.id,
        region.base);
}

void Regions::check_free(const RegionRequest& request) const {
    const std::uintptr_t start = ucs::address_of(request.address);
    if (request.size == 0 || (!request.allocate && start == 0) || start + request.size < start)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} bytes at {:#x} can't be a region", request.size,
                         start);
    const auto before = by_base_.lower_bound(start + request.size - 1);
    if (!request.allocate && before != by_base_.end() &&
        before->first + before->second->size > start)
        throw ucs::Error(UCS_ERR_ALREADY_EXISTS,
                         "{} bytes at {:#x} overlap the region at {:#x}; release that, or use "
                         "weft_team_share",
                         request.size, start, before->first);
}

// A member that has failed by itself still takes part, so that the others don't wait for it.
void Regions::exchange(Group& group, Region* region, std::exception_ptr own_error) {
    const std::size_t count = group.members.size();
    std::vector<Contribution> parts(count);
    try {
        if (own_error)
            std::rethrow_exception(own_error);
        const MappedMemory& notices = team_.roster.notices.memory(team_.context());
        parts[0] = {.status = UCS_OK,
                    .size = region->size,
                    .address = region->base,
                    .notices_address = ucs::address_of(notices.address()),
                    .key = region->memory.key(),
                    .notices_key = notices.key()};
    } catch (const ucs::Error& error) {
        own_error = std::current_exception();
        parts[0].status = error.status();
    }
    Groups& groups = team_.groups;
    Groups::Failure failure = groups.allgather(group, std::as_writable_bytes(std::span(parts)));
    if (!failure || failure.culprit != 0)
        failure = groups.barrier(group, failure);
    if (own_error)
        std::rethrow_exception(own_error);
    if (failure)
        groups.raise(group, failure);

    std::rotate(parts.begin(), parts.end() - static_cast<std::ptrdiff_t>(group.rank), parts.end());
    std::vector<Region::Holder> holders;
    for (std::size_t rank = 0; rank < count; ++rank)
        if (parts[rank].status != UCS_OK)
            throw ucs::Error(status_from(parts[rank].status),
                             "it failed for member {}; see its log", group.members[rank]->id);
    for (std::size_t rank = 0; rank < count; ++rank) {
        const Contribution& part = parts[rank];
        Member& member = *group.members[rank];
        if (part.size != region->size)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "member {} gave a size of {} and this one {}; all must give the same",
                             member.id, part.size, region->size);
        // Another thread may have removed it meanwhile.
        if (member.state == Member::State::removed)
            continue;
        holders.push_back(member.is_lost()
                              ? Region::Holder{member.id, part.address, {}}
                              : open_keys(member, part, team_.roster.notices.is_shared()));
    }
    clear_holders(*region);
    region->holders = std::move(holders);
    for (const Region::Holder& holder : region->holders)
        team_.roster.get(holder.id)->regions[holder.address] = region;
}

void* Regions::add(Group& group, const RegionRequest& request) {
    std::shared_ptr<Region> region;
    std::exception_ptr own_error;
    try {
        check_free(request);
        region = std::make_shared<Region>(team_.context(), request);
        by_base_.emplace(region->base, region);
    } catch (const ucs::Error&) {
        own_error = std::current_exception();
    }
    try {
        exchange(group, region.get(), own_error);
    } catch (...) {
        if (region)
            drop(*region);
        throw;
    }
    return reinterpret_cast<void*>(region->base);
}

void Regions::share(Group& group, const void* base) {
    std::shared_ptr<Region> region;
    std::exception_ptr own_error;
    try {
        region = by_base_.at(starting_at(base).base);
    } catch (const ucs::Error&) {
        own_error = std::current_exception();
    }
    exchange(group, region.get(), own_error);
}

void Regions::release(const void* base) {
    const std::shared_ptr<Region> region = by_base_.at(starting_at(base).base);
    std::vector<weft_member_t> ids{team_.roster.self().id};
    for (const Region::Holder& holder : region->holders)
        ids.push_back(holder.id);
    const Groups::GroupLock group(team_.groups.group(ids.data(), ids.size()));
    try {
        team_.barrier(*group);
    } catch (...) {
        // The others may still be using it.
        team_.groups.await_survivors(*group);
        drop(*region);
        throw;
    }
    drop(*region);
}

void Regions::drop(Region& region) noexcept {
    clear_holders(region);
    last_used_ = nullptr;
    by_base_.erase(region.base);
}

void Regions::clear_holders(Region& region) noexcept {
    for (const Region::Holder& holder : std::exchange(region.holders, {}))
        if (const std::shared_ptr<Member>* member = team_.roster.find(holder.id))
            (*member)->regions.erase(holder.address);
}

void Regions::forget(Member& member) noexcept {
    member.regions.clear();
    for (const auto& [base, region] : by_base_)
        if (const Region::Holder* holder = region->holder(member.id))
            region->holders.erase(region->holders.begin() + (holder - region->holders.data()));
}

} // namespace weft::team
