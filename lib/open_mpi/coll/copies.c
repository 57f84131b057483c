/* The barrier, and the collectives that only move data. The engine sees those as bytes. */
#include "buffer.h"

static Layout one_block(const void* base, int count, Type* type) {
    return base == MPI_IN_PLACE ? (Layout){.base = WEFT_IN_PLACE} : (Layout){base, type, 1, count};
}

static Layout equal_blocks(const void* base, int count, Type* type, Comm* comm) {
    return base == MPI_IN_PLACE ? (Layout){.base = WEFT_IN_PLACE}
                                : (Layout){base, type, ompi_comm_size(comm), count};
}

static Layout vector(const void* base, const int* counts, const int* offsets, Type* type,
                     Comm* comm) {
    return base == MPI_IN_PLACE ? (Layout){.base = WEFT_IN_PLACE}
                                : (Layout){base, type, ompi_comm_size(comm), 0, counts, offsets};
}

static Layout only_at(int root, Comm* comm, Layout layout) {
    return ompi_comm_rank(comm) == root ? layout : (Layout){0};
}

/* SIZE_MAX if the layout does not say. */
static size_t block_size_of(const Layout* layout) {
    return layout->blocks != 0 && layout->counts == NULL ? layout->count * layout->type->super.size
                                                         : SIZE_MAX;
}

static inline int move(Base* module, weft_collective_kind_t kind, int root, const Layout* in,
                       const Layout* out) {
    /* MPI wants the two sizes equal, but programs get away with more room than data. */
    const size_t sent = block_size_of(in);
    const size_t room = block_size_of(out);
    const size_t size = sent < room ? sent : room != SIZE_MAX ? room : 0;
    const bool is_root = ompi_comm_rank(((Module*)module)->comm) == root;
    const bool is_broadcast_source = kind == WEFT_BROADCAST && is_root;

    Buffer source;
    Buffer target;
    const bool has_source = buffer_open(&source, in, size, true);
    const bool has_target =
        buffer_open(&target, out, size, in->base == WEFT_IN_PLACE || is_broadcast_source);
    const weft_collective_t collective = {.kind = kind,
                                          .root = root,
                                          .source = source.data,
                                          .target = target.data,
                                          .count = size,
                                          .source_counts = source.sizes,
                                          .source_offsets = source.offsets,
                                          .target_counts = target.sizes,
                                          .target_offsets = target.offsets};
    const int error =
        has_source && has_target ? run_collective(module, &collective) : fail_for_memory(module);
    buffer_close(&source, in, false);
    buffer_close(&target, out, error == MPI_SUCCESS && !is_broadcast_source);
    return error == MPI_SUCCESS && sent != SIZE_MAX && sent > room ? MPI_ERR_TRUNCATE : error;
}

static int barrier(Comm* comm, Base* module) {
    (void)comm;
    static const weft_collective_t collective = {.kind = WEFT_BARRIER};
    return run_collective(module, &collective);
}

static int broadcast(void* data, int count, Type* type, int root, Comm* comm, Base* module) {
    (void)comm;
    const Layout out = one_block(data, count, type);
    return move(module, WEFT_BROADCAST, root, &(Layout){0}, &out);
}

static int gather(const void* source, int source_count, Type* source_type, void* target, int count,
                  Type* type, int root, Comm* comm, Base* module) {
    const Layout in = one_block(source, source_count, source_type);
    const Layout out = only_at(root, comm, equal_blocks(target, count, type, comm));
    return move(module, WEFT_GATHER, root, &in, &out);
}

static int gatherv(const void* source, int source_count, Type* source_type, void* target,
                   const int* counts, const int* offsets, Type* type, int root, Comm* comm,
                   Base* module) {
    const Layout in = one_block(source, source_count, source_type);
    const Layout out = only_at(root, comm, vector(target, counts, offsets, type, comm));
    return move(module, WEFT_GATHERV, root, &in, &out);
}

static int scatter(const void* source, int source_count, Type* source_type, void* target, int count,
                   Type* type, int root, Comm* comm, Base* module) {
    const Layout in = only_at(root, comm, equal_blocks(source, source_count, source_type, comm));
    const Layout out = one_block(target, count, type);
    return move(module, WEFT_SCATTER, root, &in, &out);
}

static int scatterv(const void* source, const int* counts, const int* offsets, Type* source_type,
                    void* target, int count, Type* type, int root, Comm* comm, Base* module) {
    const Layout in = only_at(root, comm, vector(source, counts, offsets, source_type, comm));
    const Layout out = one_block(target, count, type);
    return move(module, WEFT_SCATTERV, root, &in, &out);
}

static int allgather(const void* source, int source_count, Type* source_type, void* target,
                     int count, Type* type, Comm* comm, Base* module) {
    const Layout in = one_block(source, source_count, source_type);
    const Layout out = equal_blocks(target, count, type, comm);
    return move(module, WEFT_ALLGATHER, 0, &in, &out);
}

static int allgatherv(const void* source, int source_count, Type* source_type, void* target,
                      const int* counts, const int* offsets, Type* type, Comm* comm, Base* module) {
    const Layout in = one_block(source, source_count, source_type);
    const Layout out = vector(target, counts, offsets, type, comm);
    return move(module, WEFT_ALLGATHERV, 0, &in, &out);
}

static int alltoall(const void* source, int source_count, Type* source_type, void* target,
                    int count, Type* type, Comm* comm, Base* module) {
    const Layout in = equal_blocks(source, source_count, source_type, comm);
    const Layout out = equal_blocks(target, count, type, comm);
    return move(module, WEFT_ALLTOALL, 0, &in, &out);
}

static int alltoallv(const void* source, const int* source_counts, const int* source_offsets,
                     Type* source_type, void* target, const int* counts, const int* offsets,
                     Type* type, Comm* comm, Base* module) {
    const Layout in = vector(source, source_counts, source_offsets, source_type, comm);
    const Layout out = vector(target, counts, offsets, type, comm);
    return move(module, WEFT_ALLTOALLV, 0, &in, &out);
}

void offer_copies(Base* module) {
    module->coll_barrier = barrier;
    module->coll_bcast = broadcast;
    module->coll_gather = gather;
    module->coll_gatherv = gatherv;
    module->coll_scatter = scatter;
    module->coll_scatterv = scatterv;
    module->coll_allgather = allgather;
    module->coll_allgatherv = allgatherv;
    module->coll_alltoall = alltoall;
    module->coll_alltoallv = alltoallv;
}
