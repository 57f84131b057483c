/* In C, so that the module brings no C++ runtime into its host. */

#include "ucs/topology/module.h"

#include <hwloc.h>

#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) weft_hwloc_walk_fn weft_hwloc_walk;

static const struct {
    hwloc_obj_type_t type;
    enum weft_hwloc_kind kind;
} reported[] = {
    {HWLOC_OBJ_PACKAGE, WEFT_HWLOC_PACKAGE},  {HWLOC_OBJ_NUMANODE, WEFT_HWLOC_NUMA_NODE},
    {HWLOC_OBJ_L1CACHE, WEFT_HWLOC_CACHE},    {HWLOC_OBJ_L2CACHE, WEFT_HWLOC_CACHE},
    {HWLOC_OBJ_L3CACHE, WEFT_HWLOC_CACHE},    {HWLOC_OBJ_L4CACHE, WEFT_HWLOC_CACHE},
    {HWLOC_OBJ_CORE, WEFT_HWLOC_CORE},        {HWLOC_OBJ_PU, WEFT_HWLOC_PU},
    {HWLOC_OBJ_OS_DEVICE, WEFT_HWLOC_DEVICE}, {HWLOC_OBJ_PCI_DEVICE, WEFT_HWLOC_DEVICE},
};

static bool load(hwloc_topology_t topology, bool with_devices) {
    /* A peer may run on CPUs that this process is not allowed. */
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
#if HWLOC_API_VERSION >= 0x20500
    flags |= HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
#endif
    hwloc_topology_set_flags(topology, flags);
    if (with_devices) {
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
        /* These would start GPU runtimes and connect to X displays. */
        static const char* const unwanted[] = {"cuda", "gl", "levelzero", "nvml", "opencl", "rsmi"};
        for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; ++i)
            hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                          unwanted[i]);
    }
    return hwloc_topology_load(topology) == 0;
}

/* `cpus` has room for every CPU. */
static struct weft_hwloc_object describe(hwloc_topology_t topology, hwloc_obj_t from,
                                         enum weft_hwloc_kind kind, unsigned* cpus) {
    struct weft_hwloc_object object = {
        .kind = kind, .index = from->os_index, .name = from->name ? from->name : "", .cpus = cpus};
    if (kind == WEFT_HWLOC_CACHE) {
        object.index = from->attr->cache.depth;
        object.bytes = from->attr->cache.size;
    } else if (kind == WEFT_HWLOC_NUMA_NODE) {
        object.bytes = from->attr->numanode.local_memory;
    }
    const hwloc_const_cpuset_t set = hwloc_get_non_io_ancestor_obj(topology, from)->cpuset;
    for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu))
        cpus[object.cpu_count++] = (unsigned)cpu;
    return object;
}

static bool walk(hwloc_topology_t topology, weft_hwloc_visit_fn* visit, void* context) {
    const int cpu_count = hwloc_bitmap_weight(hwloc_topology_get_complete_cpuset(topology));
    unsigned* cpus = calloc((size_t)cpu_count, sizeof *cpus);
    bool ok = cpus != NULL;
    for (size_t i = 0; i < sizeof reported / sizeof *reported; ++i) {
        hwloc_obj_t from = NULL;
        while (ok && (from = hwloc_get_next_obj_by_type(topology, reported[i].type, from))) {
            struct weft_hwloc_object object = describe(topology, from, reported[i].kind, cpus);
            char address[32];
            if (from->type == HWLOC_OBJ_PCI_DEVICE) {
                const struct hwloc_pcidev_attr_s* pci = &from->attr->pcidev;
                snprintf(address, sizeof address, "%04x:%02x:%02x.%x", (unsigned)pci->domain,
                         pci->bus, pci->dev, pci->func);
                object.name = address;
            }
            ok = visit(context, &object);
        }
    }
    free(cpus);
    return ok;
}

const char* weft_hwloc_walk(bool with_devices, weft_hwloc_visit_fn* visit, void* context) {
    /* The loader binds these calls to the host program's own hwloc, if it has one. */
    if (hwloc_get_api_version() >> 16 != HWLOC_API_VERSION >> 16)
        return "this program has loaded another major version of hwloc";
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return "hwloc could not start";
    const char* problem = !load(topology, with_devices)     ? "hwloc could not read the topology"
                          : !walk(topology, visit, context) ? "out of memory"
                                                            : NULL;
    hwloc_topology_destroy(topology);
    return problem;
}
