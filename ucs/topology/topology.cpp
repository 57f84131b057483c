#include "ucs/topology/topology.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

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

/// Empty if there is none. hwloc has no name for a Slingshot adapter, nor for one that was renamed
/// after its topology was saved.
std::string pci_address_of(const Topology& topology, std::string_view name) {
    for (const char* kind : {"/class/infiniband/", "/class/cxi/"}) {
        const std::string link = (topology.sysfs + kind).append(name).append("/device");
        std::array<char, 256> target{};
        if (::readlink(link.c_str(), target.data(), target.size() - 1) > 0) {
            const std::string_view path = target.data();
            return std::string(path.substr(path.rfind('/') + 1));
        }
    }
    return {};
}

/// Empty if the device is unknown.
CpuSet cpus_near(const Topology& topology, std::string_view port) {
    const auto find = [&](std::string_view name) {
        return name.empty() ? topology.devices.end()
                            : std::ranges::find(topology.devices, name, &Device::name);
    };
    for (const std::string_view name :
         {port.substr(0, port.find(':')), port.substr(0, port.rfind('-'))}) {
        auto device = find(name);
        if (device == topology.devices.end())
            device = find(pci_address_of(topology, name));
        if (device != topology.devices.end())
            return device->cpus;
    }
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
    const CpuSet near = cpus_near(*this, device);
    return near.empty() ? Distance::unknown : memory_distance(*this, cpus, near);
}

} // namespace weft::ucs::topology
