/* The reductions, for predefined operations on predefined types. */
#include "module.h"

#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/op/op.h>

#include <stdlib.h>

/* Each predefined type's class. Its header includes one that Open MPI does not install. */
extern int ompi_op_ddt_map[OMPI_DATATYPE_MAX_PREDEFINED];

static weft_op_t op_of(MPI_Op op) {
    /* In the order of weft_op_t. */
    static struct ompi_op_t* const ops[WEFT_OP_LAST] = {MPI_SUM,  MPI_PROD, MPI_MIN,    MPI_MAX,
                                                        MPI_LAND, MPI_LOR,  MPI_LXOR,   MPI_BAND,
                                                        MPI_BOR,  MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
    weft_op_t found = 0;
    while (found != WEFT_OP_LAST && ops[found] != op)
        ++found;
    return found;
}

/* The engine's type for one of Open MPI's classes of types, if its values have this size. The sizes
 * of Fortran's types depend on the compiler. */
static const struct {
    uint8_t type;
    uint8_t size;
} types[OMPI_OP_BASE_TYPE_MAX] = {
    [OMPI_OP_BASE_TYPE_INT8_T] = {WEFT_TYPE_INT8, 1},
    [OMPI_OP_BASE_TYPE_INT16_T] = {WEFT_TYPE_INT16, 2},
    [OMPI_OP_BASE_TYPE_INT32_T] = {WEFT_TYPE_INT32, 4},
    [OMPI_OP_BASE_TYPE_INT64_T] = {WEFT_TYPE_INT64, 8},
    [OMPI_OP_BASE_TYPE_UINT8_T] = {WEFT_TYPE_UINT8, 1},
    [OMPI_OP_BASE_TYPE_UINT16_T] = {WEFT_TYPE_UINT16, 2},
    [OMPI_OP_BASE_TYPE_UINT32_T] = {WEFT_TYPE_UINT32, 4},
    [OMPI_OP_BASE_TYPE_UINT64_T] = {WEFT_TYPE_UINT64, 8},
#if OMPI_RELEASE_VERSION >= 2
    [OMPI_OP_BASE_TYPE_LONG] = {WEFT_TYPE_INT64, 8},
    [OMPI_OP_BASE_TYPE_UNSIGNED_LONG] = {WEFT_TYPE_UINT64, 8},
#endif
    [OMPI_OP_BASE_TYPE_INTEGER] = {WEFT_TYPE_INT32, 4},
    [OMPI_OP_BASE_TYPE_INTEGER1] = {WEFT_TYPE_INT8, 1},
    [OMPI_OP_BASE_TYPE_INTEGER2] = {WEFT_TYPE_INT16, 2},
    [OMPI_OP_BASE_TYPE_INTEGER4] = {WEFT_TYPE_INT32, 4},
    [OMPI_OP_BASE_TYPE_INTEGER8] = {WEFT_TYPE_INT64, 8},
    [OMPI_OP_BASE_TYPE_BYTE] = {WEFT_TYPE_BYTE, 1},
    [OMPI_OP_BASE_TYPE_BOOL] = {WEFT_TYPE_UINT8, 1},
#if OMPI_FORTRAN_VALUE_TRUE == 1
    [OMPI_OP_BASE_TYPE_LOGICAL] = {WEFT_TYPE_INT32, 4},
#endif
    [OMPI_OP_BASE_TYPE_FLOAT] = {WEFT_TYPE_FLOAT, 4},
    [OMPI_OP_BASE_TYPE_REAL] = {WEFT_TYPE_FLOAT, 4},
    [OMPI_OP_BASE_TYPE_REAL4] = {WEFT_TYPE_FLOAT, 4},
    [OMPI_OP_BASE_TYPE_DOUBLE] = {WEFT_TYPE_DOUBLE, 8},
    [OMPI_OP_BASE_TYPE_DOUBLE_PRECISION] = {WEFT_TYPE_DOUBLE, 8},
    [OMPI_OP_BASE_TYPE_REAL8] = {WEFT_TYPE_DOUBLE, 8},
    [OMPI_OP_BASE_TYPE_LONG_DOUBLE] = {WEFT_TYPE_LONG_DOUBLE, sizeof(long double)},
    [OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX] = {WEFT_TYPE_FLOAT_COMPLEX, 8},
    [OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX] = {WEFT_TYPE_DOUBLE_COMPLEX, 16},
    [OMPI_OP_BASE_TYPE_C_LONG_DOUBLE_COMPLEX] = {WEFT_TYPE_LONG_DOUBLE_COMPLEX,
                                                 2 * sizeof(long double)},
    [OMPI_OP_BASE_TYPE_SHORT_INT] = {WEFT_TYPE_INT16_INT32, 6},
    [OMPI_OP_BASE_TYPE_2INT] = {WEFT_TYPE_INT32_INT32, 8},
    [OMPI_OP_BASE_TYPE_2INTEGER] = {WEFT_TYPE_INT32_INT32, 8},
    [OMPI_OP_BASE_TYPE_LONG_INT] = {WEFT_TYPE_INT64_INT32, 12},
    [OMPI_OP_BASE_TYPE_FLOAT_INT] = {WEFT_TYPE_FLOAT_INT32, 8},
    [OMPI_OP_BASE_TYPE_DOUBLE_INT] = {WEFT_TYPE_DOUBLE_INT32, 12},
    [OMPI_OP_BASE_TYPE_LONG_DOUBLE_INT] = {WEFT_TYPE_LONG_DOUBLE_INT32, sizeof(long double) + 4},
    [OMPI_OP_BASE_TYPE_2REAL] = {WEFT_TYPE_FLOAT_FLOAT, 8},
    [OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION] = {WEFT_TYPE_DOUBLE_DOUBLE, 16},
};

/* Fills in the type and the operation, and says whether the engine has them. */
static inline bool translate(weft_collective_t* collective, Type* type, MPI_Op op) {
    const int kind = ompi_datatype_is_predefined(type) ? ompi_op_ddt_map[type->id] : -1;
    if (kind < 0 || type->super.size == 0 || types[kind].size != type->super.size)
        return false;
    collective->type = types[kind].type;
    collective->op = op_of(op);
    return weft_can_reduce(collective->type, collective->op);
}

/* The engine overwrites the padding of a value and its index, where the program may keep something.
 * So it works in place on a copy. */
static int reduce_padded(Base* module, weft_collective_t* collective, Type* type, size_t inputs,
                         size_t outputs) {
    char* target = collective->target;
    char* source = collective->source == MPI_IN_PLACE ? target : (char*)collective->source;
    char* copy = calloc(inputs, type->super.ub - type->super.lb);
    if (copy == NULL)
        return fail_for_memory(module);
    ompi_datatype_copy_content_same_ddt(type, inputs, copy, source);
    collective->source = outputs != 0 ? WEFT_IN_PLACE : copy;
    collective->target = copy;
    const int error = run_collective(module, collective);
    if (error == MPI_SUCCESS)
        ompi_datatype_copy_content_same_ddt(type, outputs, target, copy);
    free(copy);
    return error;
}

/* `inputs` and `outputs` are this rank's numbers of elements. */
static inline int reduce_elements(Base* module, weft_collective_t* collective, Type* type,
                                  size_t inputs, size_t outputs) {
    if ((ptrdiff_t)type->super.size != type->super.ub - type->super.lb)
        return reduce_padded(module, collective, type, inputs, outputs);
    if (collective->source == MPI_IN_PLACE)
        collective->source = WEFT_IN_PLACE;
    return run_collective(module, collective);
}

#define BELOW(name, ...)                                                                           \
    ((Module*)module)->below.name(__VA_ARGS__, ((Module*)module)->below.name##_module)

static int reduce(const void* source, void* target, int count, Type* type, MPI_Op op, int root,
                  Comm* comm, Base* module) {
    weft_collective_t collective = {
        .kind = WEFT_REDUCE, .root = root, .source = source, .target = target, .count = count};
    if (!translate(&collective, type, op))
        return BELOW(reduce, source, target, count, type, op, root, comm);
    return reduce_elements(module, &collective, type, count,
                           ompi_comm_rank(comm) == root ? count : 0);
}

static int allreduce(const void* source, void* target, int count, Type* type, MPI_Op op, Comm* comm,
                     Base* module) {
    weft_collective_t collective = {
        .kind = WEFT_ALLREDUCE, .source = source, .target = target, .count = count};
    if (!translate(&collective, type, op))
        return BELOW(allreduce, source, target, count, type, op, comm);
    return reduce_elements(module, &collective, type, count, count);
}

static int reduce_scatter_block(const void* source, void* target, int count, Type* type, MPI_Op op,
                                Comm* comm, Base* module) {
    weft_collective_t collective = {
        .kind = WEFT_REDUCE_SCATTER, .source = source, .target = target, .count = count};
    if (!translate(&collective, type, op))
        return BELOW(reduce_scatter_block, source, target, count, type, op, comm);
    return reduce_elements(module, &collective, type, (size_t)count * ompi_comm_size(comm), count);
}

static int reduce_scatter(const void* source, void* target, const int* counts, Type* type,
                          MPI_Op op, Comm* comm, Base* module) {
    weft_collective_t collective = {
        .kind = WEFT_REDUCE_SCATTERV, .source = source, .target = target};
    if (!translate(&collective, type, op))
        return BELOW(reduce_scatter, source, target, counts, type, op, comm);
    size_t* shares = malloc(ompi_comm_size(comm) * sizeof *shares);
    if (shares == NULL)
        return fail_for_memory(module);
    size_t total = 0;
    for (int rank = 0; rank < ompi_comm_size(comm); ++rank)
        total += shares[rank] = counts[rank];
    collective.source_counts = shares;
    const int error =
        reduce_elements(module, &collective, type, total, counts[ompi_comm_rank(comm)]);
    free(shares);
    return error;
}

void offer_reductions(Base* module) {
    module->coll_reduce = reduce;
    module->coll_allreduce = allreduce;
    module->coll_reduce_scatter = reduce_scatter;
    module->coll_reduce_scatter_block = reduce_scatter_block;
}
