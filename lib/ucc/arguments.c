/* From UCC's description of a collective to the engine's. Data that is only moved goes as bytes. */
#include "objects.h"

#include <stdlib.h>

static const struct {
    uint8_t size;
    uint8_t type; /* WEFT_TYPE_LAST if the engine can't reduce it */
} datatypes[UCC_DT_PREDEFINED_LAST] = {{1, WEFT_TYPE_INT8},
                                       {2, WEFT_TYPE_INT16},
                                       {4, WEFT_TYPE_INT32},
                                       {8, WEFT_TYPE_INT64},
                                       {16, WEFT_TYPE_LAST},
                                       {1, WEFT_TYPE_UINT8},
                                       {2, WEFT_TYPE_UINT16},
                                       {4, WEFT_TYPE_UINT32},
                                       {8, WEFT_TYPE_UINT64},
                                       {16, WEFT_TYPE_LAST},
                                       {2, WEFT_TYPE_LAST},
                                       {4, WEFT_TYPE_FLOAT},
                                       {8, WEFT_TYPE_DOUBLE},
                                       {2, WEFT_TYPE_LAST},
                                       {16, WEFT_TYPE_LAST},
                                       {8, WEFT_TYPE_FLOAT_COMPLEX},
                                       {16, WEFT_TYPE_DOUBLE_COMPLEX},
                                       {32, WEFT_TYPE_LAST}};

static const uint8_t operations[UCC_OP_MAXLOC] = {
    WEFT_OP_SUM,         WEFT_OP_PRODUCT,    WEFT_OP_MAX,         WEFT_OP_MIN,
    WEFT_OP_LOGICAL_AND, WEFT_OP_LOGICAL_OR, WEFT_OP_LOGICAL_XOR, WEFT_OP_BITWISE_AND,
    WEFT_OP_BITWISE_OR,  WEFT_OP_BITWISE_XOR};

/* The blocks of a buffer. */
typedef enum Shape { NO_BLOCK, ONE_BLOCK, EQUAL_BLOCKS, VECTOR } Shape;

typedef struct Signature {
    weft_collective_kind_t kind;
    Shape source;
    Shape target;
    enum { UNROOTED, TO_ROOT, FROM_ROOT } flow;
    bool reduces;
} Signature;

static Signature signature_of(ucc_coll_type_t type) {
    switch (type) {
    case UCC_COLL_TYPE_BARRIER: return (Signature){WEFT_BARRIER};
    case UCC_COLL_TYPE_BCAST: return (Signature){WEFT_BROADCAST, ONE_BLOCK};
    case UCC_COLL_TYPE_REDUCE: return (Signature){WEFT_REDUCE, ONE_BLOCK, ONE_BLOCK, TO_ROOT, true};
    case UCC_COLL_TYPE_ALLREDUCE:
        return (Signature){WEFT_ALLREDUCE, ONE_BLOCK, ONE_BLOCK, UNROOTED, true};
    case UCC_COLL_TYPE_REDUCE_SCATTER:
        return (Signature){WEFT_REDUCE_SCATTER, EQUAL_BLOCKS, ONE_BLOCK, UNROOTED, true};
    case UCC_COLL_TYPE_REDUCE_SCATTERV:
        return (Signature){WEFT_REDUCE_SCATTERV, ONE_BLOCK, VECTOR, UNROOTED, true};
    case UCC_COLL_TYPE_GATHER: return (Signature){WEFT_GATHER, ONE_BLOCK, EQUAL_BLOCKS, TO_ROOT};
    case UCC_COLL_TYPE_GATHERV: return (Signature){WEFT_GATHERV, ONE_BLOCK, VECTOR, TO_ROOT};
    case UCC_COLL_TYPE_SCATTER:
        return (Signature){WEFT_SCATTER, EQUAL_BLOCKS, ONE_BLOCK, FROM_ROOT};
    case UCC_COLL_TYPE_SCATTERV: return (Signature){WEFT_SCATTERV, VECTOR, ONE_BLOCK, FROM_ROOT};
    case UCC_COLL_TYPE_ALLGATHER: return (Signature){WEFT_ALLGATHER, ONE_BLOCK, EQUAL_BLOCKS};
    case UCC_COLL_TYPE_ALLGATHERV: return (Signature){WEFT_ALLGATHERV, ONE_BLOCK, VECTOR};
    case UCC_COLL_TYPE_ALLTOALL: return (Signature){WEFT_ALLTOALL, EQUAL_BLOCKS, EQUAL_BLOCKS};
    case UCC_COLL_TYPE_ALLTOALLV: return (Signature){WEFT_ALLTOALLV, VECTOR, VECTOR};
    default: return (Signature){WEFT_COLLECTIVE_LAST};
    }
}

/* What the translation of both buffers shares. */
typedef struct Translation {
    weft_collective_t* collective;
    uint32_t ranks;
    uint64_t flags;
    bool reduces;
} Translation;

/* Gives the engine's elements in one of the client's, or zero if the type can't be handled. */
static size_t take_type(const Translation* work, ucc_datatype_t datatype,
                        ucc_memory_type_t memory) {
    const uint64_t index = datatype >> UCC_DATATYPE_SHIFT;
    if ((datatype & UCC_DATATYPE_CLASS_MASK) != UCC_DATATYPE_PREDEFINED ||
        index >= UCC_DT_PREDEFINED_LAST || memory == UCC_MEMORY_TYPE_ROCM)
        return 0;
    if (!work->reduces)
        return datatypes[index].size;
    work->collective->type = datatypes[index].type;
    return weft_can_reduce(work->collective->type, work->collective->op) ? 1 : 0;
}

static bool take_blocks(const Translation* work, Shape shape, const ucc_coll_buffer_info_t* info) {
    const size_t scale = take_type(work, info->datatype, info->mem_type);
    work->collective->count =
        (shape == EQUAL_BLOCKS ? info->count / work->ranks : info->count) * scale;
    return scale != 0 && (shape != EQUAL_BLOCKS || info->count % work->ranks == 0);
}

/* `room` gets the counts, and then the offsets, which a reduction has none of. */
static bool take_vector(const Translation* work, const ucc_coll_buffer_info_v_t* info,
                        size_t* room) {
    const size_t scale = take_type(work, info->datatype, info->mem_type);
    for (uint32_t rank = 0; rank < work->ranks; ++rank) {
        room[rank] = scale * ((work->flags & UCC_COLL_ARGS_FLAG_COUNT_64BIT) != 0
                                  ? info->counts[rank]
                                  : ((const uint32_t*)info->counts)[rank]);
        /* MPI's may be negative. */
        if (!work->reduces)
            room[work->ranks + rank] =
                scale * ((work->flags & UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT) != 0
                             ? info->displacements[rank]
                             : (size_t)((const int32_t*)info->displacements)[rank]);
    }
    return scale != 0;
}

ucc_status_t translate_arguments(Request* request, const ucc_coll_args_t* args) {
    const struct ucc_team* team = request->team;
    Signature signature = signature_of(args->coll_type);
    weft_collective_t* collective = &request->collective;
    const Translation work = {collective, team->size,
                              (args->mask & UCC_COLL_ARGS_FIELD_FLAGS) != 0 ? args->flags : 0,
                              signature.reduces};
    if (signature.kind == WEFT_COLLECTIVE_LAST || (work.flags & UCC_COLL_ARGS_FLAG_TIMEOUT) != 0 ||
        (args->mask & UCC_COLL_ARGS_FIELD_ACTIVE_SET) != 0 ||
        (signature.reduces && args->op >= UCC_OP_MAXLOC))
        return UCC_ERR_NOT_SUPPORTED;
    /* Both forms of a buffer start with its address. */
    *collective = (weft_collective_t){
        .kind = signature.kind,
        .op = signature.reduces ? operations[args->op] : WEFT_OP_SUM,
        .root = args->root < team->size ? (uint32_t)args->root : team->size,
        .source = args->src.info.buffer,
        .target = signature.kind == WEFT_BROADCAST ? args->src.info.buffer : args->dst.info.buffer};

    if (signature.flow != UNROOTED && args->root != team->rank) {
        *(signature.flow == TO_ROOT ? &signature.target : &signature.source) = NO_BLOCK;
    } else if ((work.flags & UCC_COLL_ARGS_FLAG_IN_PLACE) != 0 && signature.target != NO_BLOCK) {
        /* UCC leaves a share of a reduce-scatter where it is, and the engine moves it to the start.
         */
        if (signature.kind == WEFT_REDUCE_SCATTER || signature.kind == WEFT_REDUCE_SCATTERV)
            return UCC_ERR_NOT_SUPPORTED;
        if (signature.flow == FROM_ROOT)
            collective->target = WEFT_IN_PLACE, signature.target = NO_BLOCK;
        else
            collective->source = WEFT_IN_PLACE, signature.source = NO_BLOCK;
    }

    if ((signature.source == VECTOR || signature.target == VECTOR) &&
        (request->arrays = calloc(team->size, 4 * sizeof(size_t))) == NULL)
        return UCC_ERR_NO_MEMORY;
    bool is_supported = true;
    if (signature.source == VECTOR) {
        is_supported = take_vector(&work, &args->src.info_v, request->arrays);
        collective->source_counts = request->arrays;
        collective->source_offsets = (ptrdiff_t*)request->arrays + team->size;
    } else if (signature.source != NO_BLOCK) {
        is_supported = take_blocks(&work, signature.source, &args->src.info);
    }
    if (signature.target == VECTOR) {
        size_t* room = request->arrays + 2 * (size_t)team->size;
        is_supported &= take_vector(&work, &args->dst.info_v, room);
        *(signature.reduces ? &collective->source_counts : &collective->target_counts) = room;
        collective->target_offsets = (ptrdiff_t*)room + team->size;
    } else if (signature.target != NO_BLOCK) {
        is_supported &= take_blocks(&work, signature.target, &args->dst.info);
    }
    return is_supported ? UCC_OK : UCC_ERR_NOT_SUPPORTED;
}
