/* The interface of libweft_hwloc.so. No hwloc type or state crosses it. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum weft_hwloc_kind {
    WEFT_HWLOC_PACKAGE,
    WEFT_HWLOC_NUMA_NODE,
    WEFT_HWLOC_CACHE,
    WEFT_HWLOC_CORE,
    WEFT_HWLOC_PU,
    WEFT_HWLOC_DEVICE,
};

/* Its pointers are valid during the visit only. */
struct weft_hwloc_object {
    enum weft_hwloc_kind kind;
    unsigned index;       /* the system's number; for a cache, its level */
    uint64_t bytes;       /* of a cache or a NUMA node */
    const char* name;     /* never null; of a PCI device, its address */
    const unsigned* cpus; /* ascending; for a device, the nearest ones */
    size_t cpu_count;
};

/* Returns false if it is out of memory, which ends the walk. */
typedef bool weft_hwloc_visit_fn(void* context, const struct weft_hwloc_object* object);

/* Visits every object. Returns null, or static text that says why it could not. */
typedef const char* weft_hwloc_walk_fn(bool with_devices, weft_hwloc_visit_fn* visit,
                                       void* context);

#define WEFT_HWLOC_WALK "weft_hwloc_walk"
