/* UCC's teams: ordered sets of a context's processes. */
#ifndef WEFT_UCC_API_UCC_TEAM_H
#define WEFT_UCC_API_UCC_TEAM_H

#include <ucc/api/ucc_def.h>

BEGIN_C_DECLS

/** Weft takes only the first. */
typedef enum {
    UCC_COLLECTIVE_POST_ORDERED,
    UCC_COLLECTIVE_POST_UNORDERED,
    UCC_COLLECTIVE_INIT_ORDERED,
    UCC_COLLECTIVE_INIT_UNORDERED,
    UCC_COLLECTIVE_INIT_AND_POST_ORDERED,
    UCC_COLLECTIVE_INIT_AND_POST_UNORDERED
} ucc_post_ordering_t;

typedef enum {
    UCC_COLLECTIVE_EP_RANGE_CONTIG,
    UCC_COLLECTIVE_EP_RANGE_NONCONTIG
} ucc_ep_range_type_t;

typedef enum {
    UCC_EP_MAP_FULL = 1,
    UCC_EP_MAP_STRIDED,
    UCC_EP_MAP_ARRAY,
    UCC_EP_MAP_CB
} ucc_ep_map_type_t;

struct ucc_ep_map_strided {
    uint64_t start;
    int64_t stride;
};

struct ucc_ep_map_array {
    void* map;
    size_t elem_size; /**< 4 or 8. */
};

struct ucc_ep_map_cb {
    uint64_t (*cb)(uint64_t rank, void* context);
    void* cb_ctx;
};

/** From a rank in the team to its number in the context. */
typedef struct ucc_ep_map_t {
    ucc_ep_map_type_t type;
    uint64_t ep_num;
    __extension__ union {
        struct ucc_ep_map_strided strided;
        struct ucc_ep_map_array array;
        struct ucc_ep_map_cb cb;
    };
} ucc_ep_map_t;

typedef void* ucc_p2p_conn_t;

typedef struct ucc_team_p2p_conn {
    int (*conn_info_lookup)(void* context, uint64_t rank, ucc_p2p_conn_t** info, void* request);
    int (*conn_info_release)(ucc_p2p_conn_t* info);
    void* conn_ctx;
    ucc_status_t (*req_test)(void* request);
    ucc_status_t (*req_free)(void* request);
} ucc_team_p2p_conn_t;

enum ucc_team_params_field {
    UCC_TEAM_PARAM_FIELD_ORDERING = UCC_BIT(0),
    UCC_TEAM_PARAM_FIELD_OUTSTANDING_COLLS = UCC_BIT(1),
    UCC_TEAM_PARAM_FIELD_EP = UCC_BIT(2),
    UCC_TEAM_PARAM_FIELD_EP_LIST = UCC_BIT(3),
    UCC_TEAM_PARAM_FIELD_EP_RANGE = UCC_BIT(4),
    UCC_TEAM_PARAM_FIELD_TEAM_SIZE = UCC_BIT(5),
    UCC_TEAM_PARAM_FIELD_SYNC_TYPE = UCC_BIT(6),
    UCC_TEAM_PARAM_FIELD_OOB = UCC_BIT(7),
    UCC_TEAM_PARAM_FIELD_P2P_CONN = UCC_BIT(8),
    UCC_TEAM_PARAM_FIELD_MEM_PARAMS = UCC_BIT(9),
    UCC_TEAM_PARAM_FIELD_EP_MAP = UCC_BIT(10),
    UCC_TEAM_PARAM_FIELD_ID = UCC_BIT(11),
    UCC_TEAM_PARAM_FIELD_FLAGS = UCC_BIT(12)
};

enum ucc_team_flags { UCC_TEAM_FLAG_COLL_WORK_BUFFER = UCC_BIT(0) };

/** Weft needs `oob`; or else `ep_map`, `ep`, and an `id` that no other team of those ranks has. */
typedef struct ucc_team_params {
    uint64_t mask; /**< Bits of enum ucc_team_params_field. */
    uint64_t flags;
    ucc_post_ordering_t ordering;
    uint64_t outstanding_colls;
    uint64_t ep; /**< The caller's rank. */
    uint64_t* ep_list;
    ucc_ep_range_type_t ep_range;
    uint64_t team_size;
    ucc_coll_sync_type_t sync_type;
    ucc_team_oob_coll_t oob;
    ucc_team_p2p_conn_t p2p_conn;
    ucc_mem_map_params_t mem_params;
    ucc_ep_map_t ep_map;
    uint64_t id;
} ucc_team_params_t;

/** Weft takes one context. The team is ready once the test has given UCC_OK. */
ucc_status_t ucc_team_create_post(ucc_context_h* contexts, uint32_t context_count,
                                  const ucc_team_params_t* params, ucc_team_h* team_p);
ucc_status_t ucc_team_create_test(ucc_team_h team);

/** It gives UCC_INPROGRESS, and must be called again, while the team has collectives under way. */
ucc_status_t ucc_team_destroy(ucc_team_h team);

END_C_DECLS

#endif
