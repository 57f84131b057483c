/* UCC's collective operations. */
#ifndef WEFT_UCC_API_UCC_COLLECTIVE_H
#define WEFT_UCC_API_UCC_COLLECTIVE_H

#include <ucc/api/ucc_def.h>

BEGIN_C_DECLS

typedef uint64_t ucc_count_t;
typedef uint64_t ucc_aint_t;
typedef uint16_t ucc_coll_id_t;
typedef uint64_t ucc_datatype_t;

/** Weft has all but the fan-in and the fan-out. */
typedef enum {
    UCC_COLL_TYPE_ALLGATHER = UCC_BIT(0),
    UCC_COLL_TYPE_ALLGATHERV = UCC_BIT(1),
    UCC_COLL_TYPE_ALLREDUCE = UCC_BIT(2),
    UCC_COLL_TYPE_ALLTOALL = UCC_BIT(3),
    UCC_COLL_TYPE_ALLTOALLV = UCC_BIT(4),
    UCC_COLL_TYPE_BARRIER = UCC_BIT(5),
    UCC_COLL_TYPE_BCAST = UCC_BIT(6),
    UCC_COLL_TYPE_FANIN = UCC_BIT(7),
    UCC_COLL_TYPE_FANOUT = UCC_BIT(8),
    UCC_COLL_TYPE_GATHER = UCC_BIT(9),
    UCC_COLL_TYPE_GATHERV = UCC_BIT(10),
    UCC_COLL_TYPE_REDUCE = UCC_BIT(11),
    UCC_COLL_TYPE_REDUCE_SCATTER = UCC_BIT(12),
    UCC_COLL_TYPE_REDUCE_SCATTERV = UCC_BIT(13),
    UCC_COLL_TYPE_SCATTER = UCC_BIT(14),
    UCC_COLL_TYPE_SCATTERV = UCC_BIT(15),
    UCC_COLL_TYPE_LAST
} ucc_coll_type_t;

/** Weft has those before UCC_OP_MAXLOC. */
typedef enum {
    UCC_OP_SUM,
    UCC_OP_PROD,
    UCC_OP_MAX,
    UCC_OP_MIN,
    UCC_OP_LAND,
    UCC_OP_LOR,
    UCC_OP_LXOR,
    UCC_OP_BAND,
    UCC_OP_BOR,
    UCC_OP_BXOR,
    UCC_OP_MAXLOC,
    UCC_OP_MINLOC,
    UCC_OP_AVG,
    UCC_OP_LAST
} ucc_reduction_op_t;

typedef enum {
    UCC_DATATYPE_PREDEFINED = 0,
    UCC_DATATYPE_GENERIC = 1,
    UCC_DATATYPE_SHIFT = 3,
    UCC_DATATYPE_CLASS_MASK = 7
} ucc_dt_type_t;

/* Weft moves all of these. It reduces none whose values have 128 bits, and no 16-bit floats. */
#define UCC_PREDEFINED_DT(id) ((ucc_datatype_t)(id) << UCC_DATATYPE_SHIFT | UCC_DATATYPE_PREDEFINED)
#define UCC_DT_INT8 UCC_PREDEFINED_DT(0)
#define UCC_DT_INT16 UCC_PREDEFINED_DT(1)
#define UCC_DT_INT32 UCC_PREDEFINED_DT(2)
#define UCC_DT_INT64 UCC_PREDEFINED_DT(3)
#define UCC_DT_INT128 UCC_PREDEFINED_DT(4)
#define UCC_DT_UINT8 UCC_PREDEFINED_DT(5)
#define UCC_DT_UINT16 UCC_PREDEFINED_DT(6)
#define UCC_DT_UINT32 UCC_PREDEFINED_DT(7)
#define UCC_DT_UINT64 UCC_PREDEFINED_DT(8)
#define UCC_DT_UINT128 UCC_PREDEFINED_DT(9)
#define UCC_DT_FLOAT16 UCC_PREDEFINED_DT(10)
#define UCC_DT_FLOAT32 UCC_PREDEFINED_DT(11)
#define UCC_DT_FLOAT64 UCC_PREDEFINED_DT(12)
#define UCC_DT_BFLOAT16 UCC_PREDEFINED_DT(13)
#define UCC_DT_FLOAT128 UCC_PREDEFINED_DT(14)
#define UCC_DT_FLOAT32_COMPLEX UCC_PREDEFINED_DT(15)
#define UCC_DT_FLOAT64_COMPLEX UCC_PREDEFINED_DT(16)
#define UCC_DT_FLOAT128_COMPLEX UCC_PREDEFINED_DT(17)
#define UCC_DT_PREDEFINED_LAST 18

/** Weft finds out a buffer's type itself, and refuses ROCm's. */
typedef enum ucc_memory_type {
    UCC_MEMORY_TYPE_HOST,
    UCC_MEMORY_TYPE_CUDA,
    UCC_MEMORY_TYPE_CUDA_MANAGED,
    UCC_MEMORY_TYPE_ROCM,
    UCC_MEMORY_TYPE_ROCM_MANAGED,
    UCC_MEMORY_TYPE_LAST,
    UCC_MEMORY_TYPE_UNKNOWN = UCC_MEMORY_TYPE_LAST
} ucc_memory_type_t;

/** `count` is that of the whole buffer, with all ranks' blocks. */
typedef struct ucc_coll_buffer_info {
    void* buffer;
    ucc_count_t count;
    ucc_datatype_t datatype;
    ucc_memory_type_t mem_type;
} ucc_coll_buffer_info_t;

/** The arrays hold 32-bit numbers, unless a flag says otherwise. */
typedef struct ucc_coll_buffer_info_v {
    void* buffer;
    ucc_count_t* counts;
    ucc_aint_t* displacements;
    ucc_datatype_t datatype;
    ucc_memory_type_t mem_type;
} ucc_coll_buffer_info_v_t;

enum ucc_coll_args_field {
    UCC_COLL_ARGS_FIELD_FLAGS = UCC_BIT(0),
    UCC_COLL_ARGS_FIELD_TAG = UCC_BIT(1),
    UCC_COLL_ARGS_FIELD_CB = UCC_BIT(2),
    UCC_COLL_ARGS_FIELD_GLOBAL_WORK_BUFFER = UCC_BIT(3),
    UCC_COLL_ARGS_FIELD_ACTIVE_SET = UCC_BIT(4), /**< Weft refuses it. */
    UCC_COLL_ARGS_FIELD_MEM_MAP_SRC_MEMH = UCC_BIT(5),
    UCC_COLL_ARGS_FIELD_MEM_MAP_DST_MEMH = UCC_BIT(6)
};

typedef enum {
    UCC_COLL_ARGS_FLAG_IN_PLACE = UCC_BIT(0),
    UCC_COLL_ARGS_FLAG_PERSISTENT = UCC_BIT(1),
    UCC_COLL_ARGS_FLAG_COUNT_64BIT = UCC_BIT(2),
    UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT = UCC_BIT(3),
    UCC_COLL_ARGS_FLAG_CONTIG_SRC_BUFFER = UCC_BIT(4),
    UCC_COLL_ARGS_FLAG_CONTIG_DST_BUFFER = UCC_BIT(5),
    UCC_COLL_ARGS_FLAG_TIMEOUT = UCC_BIT(6), /**< Weft refuses it. */
    UCC_COLL_ARGS_FLAG_MEM_MAPPED_BUFFERS = UCC_BIT(7),
    UCC_COLL_ARGS_FLAG_SRC_MEMH_GLOBAL = UCC_BIT(8),
    UCC_COLL_ARGS_FLAG_DST_MEMH_GLOBAL = UCC_BIT(9)
} ucc_coll_args_flags_t;

/** These go among the flags, and change nothing in Weft. */
typedef enum {
    UCC_COLL_ARGS_HINT_OPTIMIZE_OVERLAP_CPU = UCC_BIT(24),
    UCC_COLL_ARGS_HINT_OPTIMIZE_OVERLAP_GPU = UCC_BIT(25),
    UCC_COLL_ARGS_HINT_OPTIMIZE_LATENCY = UCC_BIT(26),
    UCC_COLL_ARGS_HINT_CONTIG_SRC_BUFFER = UCC_COLL_ARGS_FLAG_CONTIG_SRC_BUFFER,
    UCC_COLL_ARGS_HINT_CONTIG_DST_BUFFER = UCC_COLL_ARGS_FLAG_CONTIG_DST_BUFFER
} ucc_coll_args_hints_t;

typedef enum { UCC_ERR_TYPE_LOCAL = 0, UCC_ERR_TYPE_GLOBAL = 1 } ucc_error_type_t;

/** It runs when the collective has ended, perhaps inside the post, and may finalize the request. */
typedef struct ucc_coll_callback {
    void (*cb)(void* data, ucc_status_t status);
    void* data;
} ucc_coll_callback_t;

typedef struct ucc_coll_args {
    uint64_t mask; /**< Bits of enum ucc_coll_args_field. */
    ucc_coll_type_t coll_type;
    union {
        ucc_coll_buffer_info_t info;
        ucc_coll_buffer_info_v_t info_v;
    } src, dst;
    ucc_reduction_op_t op;
    uint64_t flags;
    uint64_t root;
    ucc_error_type_t error_type;
    ucc_coll_id_t tag;
    void* global_work_buffer;
    ucc_coll_callback_t cb;
    double timeout;
    struct {
        uint64_t start;
        int64_t stride;
        uint64_t size;
    } active_set;
    union {
        ucc_mem_map_mem_h local_memh;
        ucc_mem_map_mem_h* global_memh;
    } src_memh, dst_memh;
} ucc_coll_args_t;

typedef struct ucc_coll_req {
    ucc_status_t status;
} ucc_coll_req_t;
typedef struct ucc_coll_req* ucc_coll_req_h;

/** It copies the arguments, with their arrays. UCC_ERR_NOT_SUPPORTED comes with no message. */
ucc_status_t ucc_collective_init(ucc_coll_args_t* args, ucc_coll_req_h* request_p, ucc_team_h team);

/** A team's collectives run in the order of their posts. One that has ended may be posted again. */
ucc_status_t ucc_collective_post(ucc_coll_req_h handle);
ucc_status_t ucc_collective_init_and_post(ucc_coll_args_t* args, ucc_coll_req_h* request_p,
                                          ucc_team_h team);

/** Only ucc_context_progress() moves a collective on. */
static inline ucc_status_t ucc_collective_test(ucc_coll_req_h request) {
    return __atomic_load_n(&request->status, __ATOMIC_ACQUIRE);
}

/** Frees a request that is not in progress. */
ucc_status_t ucc_collective_finalize(ucc_coll_req_h handle);

END_C_DECLS

#endif
