/*
 * What a collective operation is. weft/team.h runs one on a team, and weft/communicator.h on the
 * ranks of another runtime. docs/collectives.md says how they work.
 */
#ifndef WEFT_WEFT_COLLECTIVE_H
#define WEFT_WEFT_COLLECTIVE_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/** Each is MPI's of that name, but WEFT_REDUCE_SCATTER is MPI_Reduce_scatter_block. */
typedef enum weft_collective_kind {
    WEFT_BARRIER,
    WEFT_BROADCAST, /**< The data is at `target`, for the root too. */
    WEFT_REDUCE,
    WEFT_ALLREDUCE,
    WEFT_REDUCE_SCATTER,
    WEFT_REDUCE_SCATTERV, /**< `source_counts` gives each rank's share. It takes no offsets. */
    WEFT_GATHER,
    WEFT_GATHERV, /**< The root gives `target_counts`. */
    WEFT_SCATTER,
    WEFT_SCATTERV, /**< The root gives `source_counts`. */
    WEFT_ALLGATHER,
    WEFT_ALLGATHERV, /**< All give `target_counts`. */
    WEFT_ALLTOALL,
    WEFT_ALLTOALLV, /**< All give both. */
    WEFT_COLLECTIVE_LAST
} weft_collective_kind_t;

typedef enum weft_type {
    WEFT_TYPE_BYTE, /**< It is reduced as WEFT_TYPE_UINT8 is. */
    WEFT_TYPE_INT8,
    WEFT_TYPE_INT16,
    WEFT_TYPE_INT32,
    WEFT_TYPE_INT64,
    WEFT_TYPE_UINT8,
    WEFT_TYPE_UINT16,
    WEFT_TYPE_UINT32,
    WEFT_TYPE_UINT64,
    WEFT_TYPE_FLOAT,
    WEFT_TYPE_DOUBLE,
    WEFT_TYPE_LONG_DOUBLE,
    WEFT_TYPE_FLOAT_COMPLEX,
    WEFT_TYPE_DOUBLE_COMPLEX,
    WEFT_TYPE_LONG_DOUBLE_COMPLEX,
    /* Each of these is a C struct of a value and its index. Its padding is overwritten too. */
    WEFT_TYPE_INT16_INT32,
    WEFT_TYPE_INT32_INT32,
    WEFT_TYPE_INT64_INT32,
    WEFT_TYPE_FLOAT_INT32,
    WEFT_TYPE_DOUBLE_INT32,
    WEFT_TYPE_LONG_DOUBLE_INT32,
    WEFT_TYPE_FLOAT_FLOAT,
    WEFT_TYPE_DOUBLE_DOUBLE,
    WEFT_TYPE_LAST
} weft_type_t;

/**
 * Integers take all but the last two, and their sums and products wrap around. Real types take the
 * first four, complex ones the first two, and pairs the last two.
 */
typedef enum weft_op {
    WEFT_OP_SUM,
    WEFT_OP_PRODUCT,
    WEFT_OP_MIN,
    WEFT_OP_MAX,
    WEFT_OP_LOGICAL_AND,
    WEFT_OP_LOGICAL_OR,
    WEFT_OP_LOGICAL_XOR,
    WEFT_OP_BITWISE_AND,
    WEFT_OP_BITWISE_OR,
    WEFT_OP_BITWISE_XOR,
    WEFT_OP_MIN_LOCATION, /**< Of equal values, it takes the lowest index. */
    WEFT_OP_MAX_LOCATION,
    WEFT_OP_LAST
} weft_op_t;

/**
 * As `source`, the input is where the result goes. As the `target` of a scatter's root, that
 * block stays where it is. In an alltoall, all ranks give it or none.
 */
#define WEFT_IN_PLACE ((void*)1)

/**
 * A buffer is one block, or has a block for each rank. Counts and offsets are in elements of
 * `type`. A field that the kind or the caller's role has no use for is not read.
 */
typedef struct weft_collective {
    weft_collective_kind_t kind;
    weft_type_t type;
    weft_op_t op;
    uint32_t root;
    const void* source;
    void* target;
    size_t count; /**< Of each block, where no array gives it. */

    /* Each has an entry for each rank, and must last until the collective has ended. */
    const size_t* source_counts;
    const ptrdiff_t* source_offsets; /**< Null if the blocks follow one another. */
    const size_t* target_counts;
    const ptrdiff_t* target_offsets; /**< The same. */
} weft_collective_t;

/** Nonzero if the operation is defined for the type. */
int weft_can_reduce(weft_type_t type, weft_op_t op);

END_C_DECLS

#endif
