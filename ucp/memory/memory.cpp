#include "ucp/memory/memory.hpp"

#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

void add_registration(MappedRegion& region, const uct::Domain& domain,
                      std::unique_ptr<uct::Registration> registration) {
    if (!registration)
        return;
    const ucs::Bytes key = registration->key();
    region.key.parts.push_back(
        {std::string(domain.attributes().transport), {key.begin(), key.end()}});
    region.registrations.push_back(std::move(registration));
}

/// Prefers a transport's own memory, which its peers reach fastest.
void* allocate(MappedRegion& region, const uct::Inventory& inventory, const MapRequest& request) {
    for (const auto& domain : inventory.domains) {
        if (auto registration = domain->allocate(request.length, request.address)) {
            void* address = registration->memory().data();
            region.allocator = domain->attributes().transport;
            add_registration(region, *domain, std::move(registration));
            return address;
        }
    }
    return region.own_memory.emplace(request.length, request.address).base();
}

} // namespace

MappedRegion& Memory::map(const MapRequest& request) {
    auto owned = std::make_unique<MappedRegion>();
    MappedRegion& region = *owned;
    void* address = request.address;
    if (request.length != 0) {
        if (request.allocate)
            address = allocate(region, inventory_, request);
        const std::span memory(static_cast<std::byte*>(address), request.length);
        for (const auto& domain : inventory_.domains)
            if (domain->attributes().transport != region.allocator)
                add_registration(region, *domain, domain->register_memory(memory));
    }
    region.key.extent = {ucs::address_of(address), request.length, request.access};

    const std::lock_guard lock(mutex_);
    const auto entry = mapped_.emplace(&region, std::move(owned)).first;
    try {
        region.key.region = table_->add(region.key.extent);
    } catch (const ucs::Error&) {
        mapped_.erase(entry);
        throw;
    }
    WEFT_LOG(debug, "{} {} bytes at {}", request.allocate ? "allocated" : "mapped", request.length,
             address);
    return region;
}

void Memory::unmap(const MappedRegion* region) {
    std::unique_lock lock(mutex_);
    const auto entry = mapped_.extract(region);
    if (entry.empty())
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "the memory handle is not this context's, or was unmapped already");
    table_->remove(region->key.region);
    lock.unlock(); // freeing the pages may take a while
}

uct::RemoteMemory Memory::open_own(RegionId id) const {
    const std::optional<Extent> extent = table_->find(id);
    if (!extent)
        return {};
    return {.mapped = reinterpret_cast<std::byte*>(extent->address),
            .state = &table_->state_of(id),
            .open_state = static_cast<std::uint64_t>(id),
            .keep_state = table_};
}

} // namespace weft::ucp
