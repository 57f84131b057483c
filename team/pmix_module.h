/* The interface of libweft_pmix.so, which alone links libpmix. */

#pragma once

#include <stddef.h>
#include <stdint.h>

struct weft_job {
    uint32_t rank;
    uint32_t size;
    uint32_t on_this_host;
};

/* Each gives null, or static text that says why it has failed. One thread calls at a time. */
struct weft_pmix {
    /* The connection to the launcher then lasts until the process exits. */
    const char* (*start)(struct weft_job* job);

    /* Returns when every rank has published under that key. */
    const char* (*publish)(const char* key, const void* bytes, size_t size, int seconds);

    /* `size` is the room on entry. */
    const char* (*fetch)(const char* key, uint32_t rank, void* bytes, size_t* size);
};

#define WEFT_PMIX_TABLE "weft_pmix_table"
