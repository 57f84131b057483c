#include "ucs/installation.hpp"
#include "ucs/shared_library.hpp"
#include "ucs/topology/topology.hpp"

extern "C" {
#include "ucs/topology/module.h"
}

#include <new>

namespace weft::ucs::topology {
namespace {

void add(Topology& topology, const weft_hwloc_object& object) {
    const CpuSet cpus(std::vector(object.cpus, object.cpus + object.cpu_count));
    switch (object.kind) {
    case WEFT_HWLOC_PACKAGE: return topology.packages.push_back({object.index, cpus});
    case WEFT_HWLOC_NUMA_NODE:
        return topology.numa_nodes.push_back({object.index, object.bytes, cpus});
    case WEFT_HWLOC_CACHE: return topology.caches.push_back({object.index, object.bytes, cpus});
    case WEFT_HWLOC_CORE: return topology.cores.push_back({object.index, cpus});
    case WEFT_HWLOC_PU: return topology.pus.push_back({object.index, cpus});
    case WEFT_HWLOC_DEVICE: return topology.devices.push_back({object.name, cpus});
    }
}

bool visit(void* topology, const weft_hwloc_object* object) noexcept {
    try {
        add(*static_cast<Topology*>(topology), *object);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

} // namespace

Topology discover(Scope scope, const std::string& module_path) {
    const SharedLibrary module(module_path.c_str());
    const auto walk = module.find<weft_hwloc_walk_fn>(WEFT_HWLOC_WALK);
    if (walk == nullptr)
        return {.problem = "cannot load the hwloc module: " + SharedLibrary::last_error()};

    Topology topology;
    if (const char* problem = walk(scope == Scope::cpus_and_devices, visit, &topology))
        return {.problem = problem};
    return topology;
}

Topology discover(Scope scope) {
    return discover(scope, installation::module_path("ucs/libweft_hwloc.so"));
}

const Topology& host(Scope scope) {
    if (scope == Scope::cpus) {
        static const Topology cpus = discover(scope);
        return cpus;
    }
    static const Topology everything = discover(scope);
    return everything;
}

} // namespace weft::ucs::topology
