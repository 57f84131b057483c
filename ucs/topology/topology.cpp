#include "ucs/topology/topology.hpp"

#include <algorithm>

namespace weft::ucs::topology {
namespace {

template <class Parts>
bool one_holds_both(const Parts& parts, const CpuSet& a, const CpuSet& b) {
    return !a.empty() && !b.empty() && std::ranges::any_of(parts, [&](const auto& part) {
        return part.cpus.includes(a) && part.cpus.includes(b);
    });
}

Distance memory_distance(const Topology& topology, const CpuSet& a, const CpuSet& b) {
    if (one_holds_both(topology.numa_nodes, a, b))
        return Distance::same_numa_node;
    return one_holds_both(topology.packages, a, b) ? Distance::same_package : Distance::same_host;
}

/// Empty if the device is unknown.
CpuSet cpus_near(const Topology& topology, std::string_view port) {
    const std::string_view name = port.substr(0, port.find(':'));
    for (const Device& device : topology.devices)
        if (device.name == name)
            return device.cpus;
    return {};
}

} // namespace

std::uint64_t Topology::cache_size(unsigned level) const {
    const auto cache = std::ranges::find(caches, level, &Cache::level);
    return cache == caches.end() ? 0 : cache->bytes;
}

std::vector<unsigned> Topology::numa_nodes_of(const CpuSet& cpus) const {
    std::vector<unsigned> indices;
    for (const NumaNode& node : numa_nodes)
        if (node.cpus.intersects(cpus))
            indices.push_back(node.index);
    return indices;
}

std::optional<unsigned> Topology::numa_node_of(std::string_view device) const {
    const CpuSet cpus = cpus_near(*this, device);
    for (const NumaNode& node : numa_nodes)
        if (!cpus.empty() && node.cpus.includes(cpus))
            return node.index;
    return std::nullopt;
}

Distance Topology::distance(const CpuSet& cpus, std::string_view device) const {
    return memory_distance(*this, cpus, cpus_near(*this, device));
}

} // namespace weft::ucs::topology
