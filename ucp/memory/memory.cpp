#include "ucp/memory/memory.hpp"

#include "ucp/datatype/staging.hpp"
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

Memory::Memory(const uct::Inventory& inventory, AtomicMode atomics)
    : inventory_(inventory), prefers_device_atomics_(atomics == AtomicMode::device) {}

MappedRegion& Memory::map(const MapRequest& request) {
    servers.start_all();
    auto owned = std::make_unique<MappedRegion>();
    MappedRegion& region = *owned;
    void* address = request.address;
    uct::Registration* agent = nullptr;
    std::uint32_t access = request.access;
    region.type = request.location.type;
    if (uct::Accelerator* accelerator = request.location.accelerator) {
        if (request.allocate && request.length != 0) {
            region.own_accelerator_memory = accelerator->allocate(request.length, region.type);
            address = region.own_accelerator_memory.get();
        }
        access |= on_accelerator;
    } else if (request.length != 0) {
        if (request.allocate)
            address = allocate(region, inventory_, request);
        const std::span memory(static_cast<std::byte*>(address), request.length);
        uct::Rights rights{(request.access & remote_read) != 0,
                           (request.access & remote_write) != 0};
        rights.atomics = prefers_device_atomics_ && rights.write;
        for (const auto& domain : inventory_.domains) {
            if (domain->attributes().transport == region.allocator)
                continue;
            std::unique_ptr<uct::Registration> added = domain->register_memory(memory, rights);
            if (added && added->does_atomics()) {
                agent = added.get();
                access |= atomics_by_device;
                rights.atomics = false;
            }
            add_registration(region, *domain, std::move(added));
        }
    }
    region.key.extent = {ucs::address_of(address), request.length, access};

    const std::lock_guard lock(mutex_);
    const auto entry = mapped_.emplace(&region, std::move(owned)).first;
    try {
        region.key.region = table_->add(region.key.extent);
        if (agent != nullptr)
            agents_.emplace(region.key.region, agent);
    } catch (...) {
        if (region.key.region != RegionId::none)
            table_->remove(region.key.region);
        mapped_.erase(entry);
        throw;
    }
    WEFT_LOG(debug, "{} {} bytes at {}", request.allocate ? "allocated" : "mapped", request.length,
             address);
    return region;
}

void Memory::unmap(const MappedRegion* region) {
    std::unique_lock no_access(servers.access);
    std::unique_lock lock(mutex_);
    const auto entry = mapped_.extract(region);
    if (entry.empty())
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "the memory handle is not this context's, or was unmapped already");
    table_->remove(region->key.region);
    agents_.erase(region->key.region);
    // Freeing the pages may take a while.
    lock.unlock();
    no_access.unlock();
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

std::optional<std::uint64_t> Memory::apply_by_device(RegionId id, const AtomicOp& op,
                                                     std::uint64_t address) noexcept {
    const std::lock_guard lock(mutex_);
    const auto agent = agents_.find(id);
    if (agent == agents_.end())
        return std::nullopt;
    std::uint64_t found = std::atomic_ref(*reinterpret_cast<std::uint64_t*>(address)).load();
    for (std::uint64_t guess = found;; guess = found) {
        if (agent->second->apply(op.for_device(guess), address, found) != UCS_OK)
            return std::nullopt;
        if (!op.needs_guess() || found == guess)
            return found;
    }
}

std::optional<std::uint64_t> Memory::apply_staged(const AtomicOp& op,
                                                  std::uint64_t address) noexcept {
    auto* word = reinterpret_cast<void*>(address);
    uct::Accelerator* accelerator =
        uct::find_memory_driver()->locate(word).value_or(uct::Location{}).accelerator;
    alignas(std::uint64_t) std::array<std::byte, sizeof(std::uint64_t)> copy{};
    const std::span bytes(copy.data(), op.size);
    // Of the process, since several contexts may have mapped the word.
    static std::mutex staging;
    const std::lock_guard lock(staging);
    if (accelerator == nullptr || Staging::read(*accelerator, word, bytes) != UCS_OK)
        return std::nullopt;
    const std::uint64_t before = op.apply(copy.data());
    if (AtomicOp::load(copy.data(), op.size) != before &&
        Staging::write(*accelerator, word, bytes) != UCS_OK)
        return std::nullopt;
    return before;
}

} // namespace weft::ucp
