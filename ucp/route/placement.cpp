#include "ucp/route/placement.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <algorithm>
#include <cstdlib>

namespace weft::ucp {

namespace {

/// As a launcher gives it. Any other process gets a random one, which spreads them on average.
std::uint64_t own_local_rank() noexcept {
    // Slurm's comes last: under mpirun, it numbers the launcher's daemons.
    for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                             "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID"})
        if (const char* rank = std::getenv(name))
            return std::strtoull(rank, nullptr, 10);
    return ucs::process_id();
}

/// Which of `count` equal devices a rank takes first. Launchers deal ranks to sockets in turn, so
/// those of one socket may all have the same remainder. The sum of the digits in base `count`
/// spreads them as well as it does consecutive ranks.
std::size_t first_choice(std::uint64_t rank, std::size_t count) noexcept {
    std::size_t sum = 0;
    for (; count > 1 && rank != 0; rank /= count)
        sum += rank % count;
    return sum % count;
}

bool are_alike(const uct::Attributes& a, const uct::Attributes& b) noexcept {
    return a.transport == b.transport && a.latency == b.latency && a.bandwidth == b.bandwidth &&
           a.scope == b.scope;
}

} // namespace

bool has_choice_of_adapters(Devices devices) noexcept {
    const auto best = std::ranges::min_element(devices, {}, [](const uct::Attributes* device) {
        return std::tuple(device->is_on_host(), device->latency, -device->bandwidth);
    });
    return best != devices.end() && !(*best)->is_on_host() &&
           std::ranges::count_if(
               devices, [&](const uct::Attributes* each) { return are_alike(*each, **best); }) > 1;
}

std::vector<Placement> place(Devices devices, const ucs::topology::Topology& host,
                             const ucs::topology::CpuSet& cpus, std::uint64_t local_rank) {
    using ucs::topology::Distance;
    std::vector<Placement> places(devices.size());
    for (std::size_t i = 0; i < devices.size(); ++i) {
        if (devices[i]->is_on_host())
            continue;
        // Without a topology, every device is taken for an adapter.
        if (host.problem.empty())
            places[i].distance = static_cast<std::uint8_t>(host.distance(cpus, devices[i]->device));
        places[i].number = static_cast<std::uint8_t>(
            std::ranges::count_if(devices.first(i + 1), [&](const uct::Attributes* each) {
                return each->transport == devices[i]->transport && !each->is_on_host();
            }));
    }

    for (std::size_t i = 0; i < devices.size(); ++i) {
        // Virtual devices keep their order: more of them are no more bandwidth.
        if (devices[i]->is_on_host() ||
            places[i].distance == static_cast<std::uint8_t>(Distance::unknown))
            continue;
        std::size_t before = 0;
        std::size_t count = 1;
        for (std::size_t k = 0; k < devices.size(); ++k) {
            if (k != i && are_alike(*devices[k], *devices[i]) &&
                places[k].distance == places[i].distance) {
                before += k < i ? 1 : 0;
                ++count;
            }
        }
        places[i].turn =
            static_cast<std::uint8_t>((before + count - first_choice(local_rank, count)) % count);
    }
    return places;
}

std::vector<Placement> place(Devices devices) {
    namespace topology = ucs::topology;
    if (!has_choice_of_adapters(devices))
        return std::vector<Placement>(devices.size());
    const topology::Topology& host = topology::host(topology::Scope::cpus_and_devices);
    if (!host.problem.empty())
        WEFT_LOG(diag, "adapters are chosen without their distances: {}", host.problem);
    return place(devices, host, topology::CpuSet::of_process(), own_local_rank());
}

} // namespace weft::ucp
