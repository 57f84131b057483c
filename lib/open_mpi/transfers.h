#pragma once

/*
 * Puts and gets between the processes of one host, on a UCP worker that starts at first use. Any
 * thread may call these. A transfer that fails ends the process, since Open MPI would drop the
 * error.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All that a peer needs to reach a region. Open MPI copies it as plain bytes. */
typedef struct RegionKey {
    uint64_t serial; /* no other region of its process has it; never zero */
    uint64_t address_size;
    unsigned char bytes[496]; /* the worker's address, and then the packed key */
} RegionKey;

/* Mapped memory. It starts with its `RegionKey`. */
typedef struct Region Region;

/* Null if the memory can't be mapped, and the cause has been printed. */
Region* region_map(void* base, size_t size);
void region_unmap(Region* region);

/* Another process, or this one. It is connected by the first transfer. */
typedef struct Target Target;

Target* target_create(void);
void target_destroy(Target* target);

/* The source must stay as it is until a flush. */
void target_put(Target* target, const RegionKey* key, uint64_t address, const void* source,
                size_t size);

/* These return once they are complete. */
void target_get(Target* target, const RegionKey* key, uint64_t address, void* result, size_t size);
void target_flush(Target* target);
void transfers_flush(void);

/* From then on, a thread may call while another is inside. */
void transfers_allow_threads(void);

int transfers_progress(void);
void transfers_stop(void);
