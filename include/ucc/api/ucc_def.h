/* UCC's handles, and the types that its parts share. */
#ifndef WEFT_UCC_API_UCC_DEF_H
#define WEFT_UCC_API_UCC_DEF_H

#include <ucc/api/ucc_status.h>

#include <stddef.h>
#include <stdint.h>

#define UCC_BIT(i) (1ul << (i))

typedef struct ucc_lib_config* ucc_lib_config_h;
typedef struct ucc_lib_info* ucc_lib_h;
typedef struct ucc_context_config* ucc_context_config_h;
typedef struct ucc_context* ucc_context_h;
typedef struct ucc_team* ucc_team_h;
typedef void* ucc_mem_map_mem_h;

typedef enum {
    UCC_CONFIG_PRINT_CONFIG = UCC_BIT(0),
    UCC_CONFIG_PRINT_HEADER = UCC_BIT(1),
    UCC_CONFIG_PRINT_DOC = UCC_BIT(2),
    UCC_CONFIG_PRINT_HIDDEN = UCC_BIT(3)
} ucc_config_print_flags_t;

/** Weft's collectives are of the first kind: a root may return before the others have begun. */
typedef enum { UCC_NO_SYNC_COLLECTIVES = 0, UCC_SYNC_COLLECTIVES = 1 } ucc_coll_sync_type_t;

/** The client's own allgather, among `n_oob_eps` processes of which this is number `oob_ep`. */
typedef struct ucc_oob_coll {
    ucc_status_t (*allgather)(void* source, void* target, size_t size, void* info, void** request);
    ucc_status_t (*req_test)(void* request);
    ucc_status_t (*req_free)(void* request);
    void* coll_info;
    uint32_t n_oob_eps;
    uint32_t oob_ep;
} ucc_oob_coll_t;
typedef ucc_oob_coll_t ucc_context_oob_coll_t;
typedef ucc_oob_coll_t ucc_team_oob_coll_t;

/* Weft accepts lists of memory, and has no use for them. */
typedef struct ucc_mem_map {
    void* address;
    size_t len;
} ucc_mem_map_t;

typedef struct ucc_mem_map_params {
    ucc_mem_map_t* segments;
    uint64_t n_segments;
} ucc_mem_map_params_t;

#endif
