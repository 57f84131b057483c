#pragma once

#include "ucs/topology/cpu_set.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ucs::topology {

/// The smallest part of the host that holds both of two things. Nearer compares less.
enum class Distance : unsigned char { same_numa_node, same_package, same_host, unknown };

/// A package, a core or a hardware thread.
struct Part {
    unsigned index; ///< the system's number; a core's is unique within its package only
    CpuSet cpus;
};

struct NumaNode {
    unsigned index;
    std::uint64_t bytes;
    CpuSet cpus;
};

/// A data or unified cache.
struct Cache {
    unsigned level;
    std::uint64_t bytes;
    CpuSet cpus;
};

/// As the system names it: `eth0`, `mlx5_0`, or by its PCI address, `0000:41:00.0`.
struct Device {
    std::string name;
    CpuSet cpus; ///< the nearest ones
};

/// The shape of a host. If it could not be found, `problem` says why, the lists are empty, and
/// every query still answers: nothing is known, and every distance is `unknown`.
struct Topology {
    std::string problem;
    std::vector<Part> packages;
    std::vector<NumaNode> numa_nodes;
    std::vector<Cache> caches;
    std::vector<Part> cores;
    std::vector<Part> pus;
    std::vector<Device> devices;
    std::string sysfs = "/sys"; ///< gives the PCI address of a device that hwloc has no name for

    /// The size of the first cache of that level, or 0 if there is none.
    std::uint64_t cache_size(unsigned level) const;

    /// With `CpuSet::of_process()`, the nodes that this process is bound to.
    std::vector<unsigned> numa_nodes_of(const CpuSet& cpus) const;

    /// Nothing if the device is unknown or equally near to several nodes. Here and below, a port
    /// (`mlx5_0:1`) or a libfabric domain (`efa_0-rdm`) stands for its device.
    std::optional<unsigned> numa_node_of(std::string_view device) const;

    /// The worst case: wherever in its set a process runs, it is at least this near. A virtual
    /// device is `unknown`.
    Distance distance(const CpuSet& cpus, std::string_view device) const;
};

/// Finding devices means scanning the PCI bus, which takes longer than all the rest.
enum class Scope { cpus, cpus_and_devices };

/// This host, found on first use. That takes milliseconds, so keep it off the start-up path.
const Topology& host(Scope scope = Scope::cpus);

/// Asks hwloc afresh. It is loaded privately and for this call only, so that it never displaces
/// the host program's own.
Topology discover(Scope scope);
Topology discover(Scope scope, const std::string& module_path);

} // namespace weft::ucs::topology
