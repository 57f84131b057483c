/*
 * Seeded random collectives against a plain reference. Usage: random_collectives CASE [plain]
 *
 * They block, and each rank picks datatypes of its own. With `plain` they block or not, and have
 * predefined datatypes.
 *
 *   mixed          on the world and on its halves
 *   threads        on a communicator for each of three threads
 *   communicators  10,000 are made, used and freed, and more than the bound are kept at once
 *   traffic        a long send that a barrier has to keep moving, and operations left to Open MPI
 *   huge           data over 2 GiB
 *   death          the last rank is killed, and the others must hear of it; also early_death
 */
#include "../../collectives/trial.h"
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool mixes_datatypes;
static bool may_be_nonblocking;

static MPI_Datatype datatype_of(weft_type_t type) {
    const MPI_Datatype types[WEFT_TYPE_LAST] = {MPI_BYTE,
                                                MPI_INT8_T,
                                                MPI_SHORT,
                                                MPI_INT,
                                                MPI_LONG,
                                                MPI_UINT8_T,
                                                MPI_UINT16_T,
                                                MPI_UNSIGNED,
                                                MPI_UINT64_T,
                                                MPI_FLOAT,
                                                MPI_DOUBLE,
                                                MPI_LONG_DOUBLE,
                                                MPI_C_FLOAT_COMPLEX,
                                                MPI_C_DOUBLE_COMPLEX,
                                                MPI_C_LONG_DOUBLE_COMPLEX,
                                                MPI_SHORT_INT,
                                                MPI_2INT,
                                                MPI_LONG_INT,
                                                MPI_FLOAT_INT,
                                                MPI_DOUBLE_INT,
                                                MPI_LONG_DOUBLE_INT,
                                                MPI_2REAL,
                                                MPI_2DOUBLE_PRECISION};
    return types[type];
}

static MPI_Op op_of(weft_op_t op) {
    const MPI_Op ops[WEFT_OP_LAST] = {MPI_SUM,  MPI_PROD, MPI_MIN,    MPI_MAX,
                                      MPI_LAND, MPI_LOR,  MPI_LXOR,   MPI_BAND,
                                      MPI_BOR,  MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
    return ops[op];
}

/* One of a trial's buffers as MPI gets it. */
typedef struct Side {
    void* base;
    MPI_Datatype type;
    int count;
    int* counts;
    int* offsets;
    bool is_derived;
    uint8_t* spread; /* a copy with a gap after each element */
} Side;

static Side open_side(const Trial* trial, const TrialBuffer* buffer, const void* given, int members,
                      uint64_t random) {
    const weft_collective_t* call = &trial->collective;
    const size_t element = trial->element;
    Side side = {given == WEFT_IN_PLACE ? MPI_IN_PLACE : buffer->bytes,
                 datatype_of(call->type),
                 (int)call->count,
                 calloc(members, sizeof(int)),
                 calloc(members, sizeof(int)),
                 false,
                 NULL};
    for (int m = 0; buffer->counts != NULL && m < members; ++m)
        side.counts[m] = (int)buffer->counts[m], side.offsets[m] = (int)buffer->offsets[m];
    const bool is_vector = call->kind > WEFT_ALLREDUCE && call->kind % 2 == WEFT_GATHERV % 2;
    const uint64_t style =
        mixes_datatypes && !trial->reduces && given != WEFT_IN_PLACE ? random % 4 : 0;
    if (style == 1) {
        MPI_Type_create_resized(side.type, 0, 2 * (MPI_Aint)element, &side.type);
        side.base = side.spread = buffer_new(2 * buffer->size);
        for (size_t at = 0; at < buffer->size; at += element)
            memcpy(side.spread + 2 * at, buffer->bytes + at, element);
    } else if (style == 2) {
        MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){32}, side.type, &side.type);
        side.base = buffer->bytes - 32;
    } else if (style == 3 && !is_vector) {
        MPI_Type_contiguous(side.count, side.type, &side.type);
        side.count = 1;
    }
    if ((side.is_derived = side.type != datatype_of(call->type)))
        MPI_Type_commit(&side.type);
    return side;
}

static void close_side(Side* side, const TrialBuffer* buffer, size_t element) {
    for (size_t at = 0; side->spread != NULL && at < buffer->size; at += element) {
        memcpy(buffer->bytes + at, side->spread + 2 * at, element);
        check_untouched(side->spread + 2 * at + element, element);
    }
    if (side->spread != NULL)
        buffer_free(side->spread, 2 * buffer->size);
    if (side->is_derived)
        MPI_Type_free(&side->type);
    free(side->counts);
    free(side->offsets);
}

/* Calls MPI_Bcast, say, or MPI_Ibcast. */
#define CALL(name, immediate_name, ...)                                                            \
    (request != NULL ? MPI_##immediate_name(__VA_ARGS__, request) : MPI_##name(__VA_ARGS__))

static int call(const weft_collective_t* collective, const Side* s, const Side* t, MPI_Comm comm,
                MPI_Request* request) {
    const int root = (int)collective->root;
    MPI_Op op = op_of(collective->op);
    switch (collective->kind) {
    case WEFT_BARRIER: return CALL(Barrier, Ibarrier, comm);
    case WEFT_BROADCAST: return CALL(Bcast, Ibcast, t->base, t->count, t->type, root, comm);
    case WEFT_REDUCE:
        return CALL(Reduce, Ireduce, s->base, t->base, s->count, s->type, op, root, comm);
    case WEFT_ALLREDUCE:
        return CALL(Allreduce, Iallreduce, s->base, t->base, s->count, s->type, op, comm);
    case WEFT_REDUCE_SCATTER:
        return CALL(Reduce_scatter_block, Ireduce_scatter_block, s->base, t->base, s->count,
                    s->type, op, comm);
    case WEFT_REDUCE_SCATTERV:
        return CALL(Reduce_scatter, Ireduce_scatter, s->base, t->base, s->counts, s->type, op,
                    comm);
    case WEFT_GATHER:
        return CALL(Gather, Igather, s->base, s->count, s->type, t->base, t->count, t->type, root,
                    comm);
    case WEFT_GATHERV:
        return CALL(Gatherv, Igatherv, s->base, s->count, s->type, t->base, t->counts, t->offsets,
                    t->type, root, comm);
    case WEFT_SCATTER:
        return CALL(Scatter, Iscatter, s->base, s->count, s->type, t->base, t->count, t->type, root,
                    comm);
    case WEFT_SCATTERV:
        return CALL(Scatterv, Iscatterv, s->base, s->counts, s->offsets, s->type, t->base, t->count,
                    t->type, root, comm);
    case WEFT_ALLGATHER:
        return CALL(Allgather, Iallgather, s->base, s->count, s->type, t->base, t->count, t->type,
                    comm);
    case WEFT_ALLGATHERV:
        return CALL(Allgatherv, Iallgatherv, s->base, s->count, s->type, t->base, t->counts,
                    t->offsets, t->type, comm);
    case WEFT_ALLTOALL:
        return CALL(Alltoall, Ialltoall, s->base, s->count, s->type, t->base, t->count, t->type,
                    comm);
    default:
        return CALL(Alltoallv, Ialltoallv, s->base, s->counts, s->offsets, s->type, t->base,
                    t->counts, t->offsets, t->type, comm);
    }
}

static void run_trial(MPI_Comm comm, uint64_t seed, size_t most_bytes) {
    int me = 0;
    int members = 0;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    Trial* trial = trial_new(seed, members, me, most_bytes);
    describe("%s", trial->description);
    uint64_t own = seed * 1000 + me;
    Side source =
        open_side(trial, &trial->source, trial->collective.source, members, trial_random(&own));
    Side target =
        open_side(trial, &trial->target, trial->collective.target, members, trial_random(&own));
    MPI_Request request = MPI_REQUEST_NULL;
    call(&trial->collective, &source, &target, comm,
         may_be_nonblocking && seed % 2 ? &request : NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    close_side(&source, &trial->source, trial->element);
    close_side(&target, &trial->target, trial->element);
    CHECK(trial_fault(trial) == NULL);
    trial_free(trial);
}

enum { TRIALS = 300 };

/* On the world, and on its halves with their ranks in a shuffled order. */
static void run_on_world_and_halves(void) {
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank * 7 % 5, &half);
    for (int i = 0; i < TRIALS; ++i)
        run_trial(i % 3 == 0 ? half : MPI_COMM_WORLD, 10000 * ranks + i, 2 * MIB);
    MPI_Comm_free(&half);
}

static void* run_thread(void* comm) {
    for (int i = 0; i < TRIALS; ++i)
        run_trial(*(MPI_Comm*)comm, i, 512 * KIB);
    return NULL;
}

static void run_threads(void) {
    MPI_Comm comms[3];
    pthread_t threads[LENGTH(comms)];
    for (int i = 0; i < LENGTH(comms); ++i) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK(pthread_create(&threads[i], NULL, run_thread, &comms[i]) == 0);
    }
    for (int i = 0; i < LENGTH(comms); ++i) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

static int count_attached_segments(void) {
    FILE* maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;)
        count += strstr(line, "SYSV") != NULL;
    fclose(maps);
    return count;
}

static void run_communicators(void) {
    enum { KEPT = 50, BOUND = 32 };
    MPI_Comm kept[KEPT];
    run_on_world_and_halves();
    /* Each rank has up to two workers, with a segment each. The engine's token is there already. */
    const int before = count_attached_segments() + 2 * ranks;
    for (int i = 0; i < KEPT; ++i) {
        MPI_Comm_dup(MPI_COMM_WORLD, &kept[i]);
        MPI_Barrier(kept[i]);
        run_trial(kept[i], i, 64 * KIB);
    }
    CHECK(count_attached_segments() < before + BOUND);
    for (int i = 0; i < KEPT; ++i)
        MPI_Comm_free(&kept[i]);
    for (int i = 0; i < 10000; ++i) {
        MPI_Comm_dup(MPI_COMM_WORLD, &kept[0]);
        run_trial(kept[0], i, 256);
        MPI_Comm_free(&kept[0]);
    }
    CHECK(count_attached_segments() <= before);
}

/* It does not commute. */
static void append_digits(void* first, void* second, int* count, MPI_Datatype* type) {
    (void)type;
    for (int i = 0; i < *count; ++i) {
        long scale = 1;
        while (scale <= ((long*)second)[i])
            scale *= 10;
        ((long*)second)[i] += ((long*)first)[i] * scale;
    }
}

static void run_traffic(void) {
    describe("a send of a strided buffer, which only its sender can move");
    MPI_Datatype sparse;
    MPI_Type_vector(MIB, 1, 2, MPI_INT, &sparse);
    MPI_Type_commit(&sparse);
    int* data = calloc(2 * MIB, sizeof *data);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    data[2 * MIB - 2] = rank + 1;
    if (rank % 2 == 0)
        MPI_Isend(data, 1, sparse, partner, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Recv(data, 1, sparse, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[2 * MIB - 2] == rank / 2 * 2 + 1);

    describe("an operation of the program's own");
    MPI_Op append;
    MPI_Op_create(append_digits, false, &append);
    long digits = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, &digits, 1, MPI_LONG, append, MPI_COMM_WORLD);
    CHECK(digits == 1234);

    describe("what lies in the padding of a value and its index");
    struct {
        double value;
        int index, other;
    } located = {rank % 3, rank, rank};
    MPI_Allreduce(MPI_IN_PLACE, &located, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(located.value == 2 && located.index == 2 && located.other == rank);

    describe("a datatype that only one rank has");
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    int values[] = {rank + 1, 0, rank + 2};
    MPI_Bcast(values, rank == 0 ? 1 : 2, rank == 0 ? pair : MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(values[0] == 1 && values[rank == 0 ? 2 : 1] == 2);
    MPI_Type_free(&pair);

    describe("collectives while a communicator is being made, whose ranks poll unevenly");
    for (int turn = 0; turn < 20; ++turn) {
        MPI_Comm copy;
        MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
        for (int polls = (rank + turn) % 2 * 2000, ended = 0; polls > 0; --polls)
            MPI_Request_get_status(request, &ended, MPI_STATUS_IGNORE);
        int sum = 1000;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK(sum == 1000 * ranks);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&copy);
    }

#if OMPI_MAJOR_VERSION == 4 /* In version 5, Open MPI runs the gather itself. */
    describe("more room than data");
    memset(data, 0, 8 * sizeof *data);
    MPI_Gather(&(int){rank + 1}, 1, MPI_INT, data, 2, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(rank != 0 || memcmp(data, (int[]){1, 0, 2, 0, 3, 0, 4, 0}, 8 * sizeof *data) == 0);
#endif
    MPI_Op_free(&append);
    MPI_Type_free(&sparse);
    free(data);
}

static void run_huge(void) {
    const size_t count = ((size_t)1 << 28) + 12; /* of eight bytes */
    const size_t share = count / ranks;
    long* data = malloc(count * sizeof *data);
    describe("an allreduce over 2 GiB");
    for (size_t i = 0; i < count; ++i)
        data[i] = (long)i + rank;
    MPI_Allreduce(MPI_IN_PLACE, data, (int)count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; ++i) {
        CHECK(data[i] == (long)i * ranks + ranks * (ranks - 1) / 2);
        data[i] = rank == 1 ? (long)i : 0;
    }
    describe("a broadcast over 2 GiB");
    MPI_Bcast(data, (int)count, MPI_LONG, 1, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; ++i)
        CHECK(data[i] == (long)i);
    describe("an alltoall, and then an allgather, over 2 GiB");
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_LONG, data, (int)share, MPI_LONG, MPI_COMM_WORLD);
    for (size_t i = 0; i < share * ranks; ++i)
        CHECK(data[i] == (long)(rank * share + i % share));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_LONG, data, (int)share, MPI_LONG, MPI_COMM_WORLD);
    for (size_t i = 0; i < share * ranks; ++i)
        CHECK(data[i] == (long)i);
    free(data);
}

/* An early death comes before the communicator's first collective. */
static int run_death(bool is_early) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(MPI_Barrier(is_early ? MPI_COMM_WORLD : comm) == MPI_SUCCESS);
    if (rank == ranks - 1)
        usleep(100000), raise(SIGKILL);
    int* data = calloc(MIB, sizeof *data);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, data, MIB, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
    free(data);
    puts("was told");
    return 0;
}

int main(int argc, char** argv) {
    const char* name = argc > 1 ? argv[1] : "mixed";
    may_be_nonblocking = argc > 2;
    mixes_datatypes = !may_be_nonblocking;
    test_begin(strcmp(name, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    if (strstr(name, "death") != NULL)
        return run_death(strcmp(name, "early_death") == 0);
    if (strcmp(name, "threads") == 0)
        run_threads();
    else if (strcmp(name, "communicators") == 0)
        run_communicators();
    else if (strcmp(name, "traffic") == 0)
        run_traffic();
    else if (strcmp(name, "huge") == 0)
        run_huge();
    else
        run_on_world_and_halves();
    /* A job of one rank has some traffic to show too. */
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, rank, 0, rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return test_end();
}
