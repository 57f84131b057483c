/* Open MPI's collectives, which are made of tagged messages: blocking and not, small and large. */

#include "harness.h"

#include <stdlib.h>

/* The size of the whole buffer, of which each member gets a share where the operation has any. */
static const int sizes[] = {128, 40 * KIB + 128, 2 * MIB + 128};

typedef struct {
    MPI_Comm comm;
    int me, members;
    int* world_ranks;
} Group;

static bool nonblocking;
static int serial;

/* Calls MPI_Bcast, say, or MPI_Ibcast and a wait. */
#define COLLECTIVE(blocking, immediate, ...)                                                       \
    do {                                                                                           \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        nonblocking ? immediate(__VA_ARGS__, &request) : blocking(__VA_ARGS__);                    \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                     \
    } while (0)

static void check_share(const Group* group, const uint8_t* data, int size, int member, int number) {
    check_pattern(data, size, group->world_ranks[member], number);
    count_bytes(group->world_ranks[member], size);
}

static void broadcast(const Group* group, int size, int root) {
    uint8_t* data = group->me == root ? message_new(size, serial) : buffer_new(size);
    COLLECTIVE(MPI_Bcast, MPI_Ibcast, data, size, MPI_BYTE, root, group->comm);
    check_share(group, data, size, root, serial);
    buffer_free(data, size);
}

static void gather(const Group* group, int size, int root) {
    const int share = size / group->members;
    uint8_t* out = message_new(share, serial);
    uint8_t* in = buffer_new(size);
    COLLECTIVE(MPI_Gather, MPI_Igather, out, share, MPI_BYTE, in, share, MPI_BYTE, root,
               group->comm);
    for (int m = 0; group->me == root && m < group->members; ++m)
        check_share(group, in + m * share, share, m, serial);
    buffer_free(in, size);
    message_free(out, share, serial);
}

static void allgather(const Group* group, int size, int root) {
    (void)root;
    const int share = size / group->members;
    uint8_t* out = message_new(share, serial);
    uint8_t* in = buffer_new(size);
    COLLECTIVE(MPI_Allgather, MPI_Iallgather, out, share, MPI_BYTE, in, share, MPI_BYTE,
               group->comm);
    for (int m = 0; m < group->members; ++m)
        check_share(group, in + m * share, share, m, serial);
    buffer_free(in, size);
    message_free(out, share, serial);
}

/* A different message for each member, one after the other. */
static uint8_t* shares_new(const Group* group, int size) {
    const int share = size / group->members;
    uint8_t* shares = buffer_new(size);
    for (int m = 0; m < group->members; ++m)
        fill_pattern(shares + m * share, share, rank, serial + m);
    return shares;
}

static void scatter(const Group* group, int size, int root) {
    const int share = size / group->members;
    uint8_t* out = shares_new(group, size);
    uint8_t* in = buffer_new(share);
    COLLECTIVE(MPI_Scatter, MPI_Iscatter, out, share, MPI_BYTE, in, share, MPI_BYTE, root,
               group->comm);
    check_share(group, in, share, root, serial + group->me);
    buffer_free(in, share);
    buffer_free(out, size);
}

static void alltoall(const Group* group, int size, int root) {
    (void)root;
    const int share = size / group->members;
    uint8_t* out = shares_new(group, size);
    uint8_t* in = buffer_new(size);
    COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, out, share, MPI_BYTE, in, share, MPI_BYTE, group->comm);
    for (int m = 0; m < group->members; ++m)
        check_share(group, in + m * share, share, m, serial + group->me);
    buffer_free(in, size);
    buffer_free(out, size);
}

/* Each pair swaps none, half or all of a share. */
static void alltoallv(const Group* group, int size, int root) {
    const int share = size / group->members;
    int counts[group->members], offsets[group->members];
    for (int m = 0; m < group->members; ++m) {
        counts[m] = (group->me + m + root) % 3 * share / 2;
        offsets[m] = m * share;
    }
    uint8_t* out = shares_new(group, size);
    uint8_t* in = buffer_new(size);
    COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, out, counts, offsets, MPI_BYTE, in, counts, offsets,
               MPI_BYTE, group->comm);
    for (int m = 0; m < group->members; ++m) {
        check_share(group, in + offsets[m], counts[m], m, serial + group->me);
        check_untouched(in + offsets[m] + counts[m], share - counts[m]);
    }
    buffer_free(in, size);
    buffer_free(out, size);
}

/* Member m adds m + 1 times a common pattern, so any sum of the first members is known. */
static uint64_t* terms_new(int count, uint64_t factor) {
    uint64_t* terms = malloc(count * sizeof(uint64_t));
    CHECK(terms != NULL);
    fill_pattern((uint8_t*)terms, count * sizeof(uint64_t), 0, serial);
    for (int i = 0; i < count; ++i)
        terms[i] *= factor;
    return terms;
}

static void check_sums(const uint64_t* sums, int first, int count, int members) {
    uint64_t* expected = terms_new(first + count, members * (members + 1) / 2);
    for (int i = 0; i < count; ++i) {
        if (sums[i] != expected[first + i])
            fail("sum %d of %d is wrong", i, count);
    }
    free(expected);
}

static void reductions(const Group* group, int size, int root) {
    const int count = size / (int)sizeof(uint64_t), share = count / group->members;
    uint64_t* out = terms_new(count, group->me + 1);
    uint64_t* in = terms_new(count, 0);

    COLLECTIVE(MPI_Reduce, MPI_Ireduce, out, in, count, MPI_UINT64_T, MPI_SUM, root, group->comm);
    if (group->me == root)
        check_sums(in, 0, count, group->members);
    COLLECTIVE(MPI_Scan, MPI_Iscan, out, in, count, MPI_UINT64_T, MPI_SUM, group->comm);
    check_sums(in, 0, count, group->me + 1);
    COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, share, MPI_UINT64_T,
               MPI_SUM, group->comm);
    check_sums(in, group->me * share, share, group->members);
    COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, out, count, MPI_UINT64_T, MPI_SUM,
               group->comm);
    check_sums(out, 0, count, group->members);
    free(in);
    free(out);
}

/* A broadcast from every member, all in flight at once. */
static void overlapping(const Group* group, int size, int root) {
    (void)root;
    const int share = size / group->members;
    uint8_t* data = buffer_new(size);
    fill_pattern(data + group->me * share, share, rank, serial);
    MPI_Request requests[group->members];
    for (int m = 0; m < group->members; ++m)
        MPI_Ibcast(data + m * share, share, MPI_BYTE, m, group->comm, &requests[m]);
    COLLECTIVE(MPI_Barrier, MPI_Ibarrier, group->comm);
    MPI_Waitall(group->members, requests, MPI_STATUSES_IGNORE);
    for (int m = 0; m < group->members; ++m)
        check_share(group, data + m * share, share, m, serial);
    buffer_free(data, size);
}

static const struct {
    const char* name;
    void (*run)(const Group*, int size, int root);
} operations[] = {
    {"broadcast", broadcast},   {"gather", gather},
    {"allgather", allgather},   {"scatter", scatter},
    {"alltoall", alltoall},     {"alltoallv", alltoallv},
    {"reductions", reductions}, {"overlapping broadcasts", overlapping},
};

static void test_split(const char* name, int colour, int key) {
    Group group;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &group.comm);
    MPI_Comm_rank(group.comm, &group.me);
    MPI_Comm_size(group.comm, &group.members);
    int world_ranks[group.members];
    MPI_Allgather(&rank, 1, MPI_INT, world_ranks, 1, MPI_INT, group.comm);
    group.world_ranks = world_ranks;

    for (int i = 0; i < 2 * LENGTH(sizes); ++i) {
        nonblocking = i % 2;
        for (int o = 0; o < LENGTH(operations); ++o, serial += ranks) {
            describe("%s%s of %d bytes among %s", nonblocking ? "non-blocking " : "",
                     operations[o].name, sizes[i / 2], name);
            operations[o].run(&group, sizes[i / 2], (i + o) % group.members);
        }
    }
    MPI_Comm_free(&group.comm);
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    test_split("all ranks", 0, rank);
    test_split("every other rank, reversed", rank % 2, -rank);
    test_split("uneven parts", rank < ranks * 3 / 4, rank);
    return test_end();
}
