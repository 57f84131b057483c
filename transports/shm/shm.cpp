#include "transports/shm/shm.hpp"

#include "transports/shm/port.hpp"
#include "ucs/host.hpp"

namespace weft::shm {

namespace {

class ShmDomain final : public uct::Domain {
public:
    ShmDomain(const Settings& settings, bool single_copy) noexcept
        : settings_(settings), attributes_{
                                   .transport = "shm",
                                   .device = "memory",
                                   .scope = uct::Scope::host,
                                   .latency = 200e-9,
                                   .bandwidth = 10e9,
                                   .max_payload = local::max_ring_payload,
                                   .least_fragment = 4 * ucs::KiB,
                                   .maps_memory = true,
                                   .bulk = single_copy ? "cma" : "",
                                   .copier =
                                       single_copy ? uct::Copier::both_cpus : uct::Copier::none,
                                   .bounced_bytes = bounce_buffers_per_ring * bounce_buffer_size,
                                   .cold_bytes = 16 * ucs::MiB,
                                   // Two copies win while source and target fit a core's cache.
                                   .bulk_from = ucs::core_cache_size() / 2,
                                   .max_bulk = local::CopyState::max_length,
                               } {}

    const uct::Attributes& attributes() const noexcept override { return attributes_; }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const override {
        if (!attributes_.bulk.empty() && settings_.set_ptracer)
            allow_single_copy_by_siblings();
        return std::make_unique<ShmPort>(settings_, attributes_, registry_.id(), receiver, options);
    }

    std::unique_ptr<uct::Registration> register_memory(std::span<std::byte> memory,
                                                       uct::Rights /*rights*/) const override {
        return registry_.add(memory);
    }

    std::unique_ptr<uct::Registration> allocate(std::size_t length, void* fixed) const override {
        return registry_.allocate(length, fixed);
    }

private:
    mutable MemoryRegistry registry_;
    Settings settings_;
    uct::Attributes attributes_;
};

} // namespace

void add_domain(uct::Inventory& inventory, const Settings& settings, bool want_single_copy) {
    const std::string obstacle = want_single_copy ? single_copy_obstacle(settings.set_ptracer) : "";
    if (!obstacle.empty())
        inventory.refusals.push_back({"cma", obstacle});
    inventory.domains.push_back(
        std::make_unique<ShmDomain>(settings, want_single_copy && obstacle.empty()));
}

} // namespace weft::shm
