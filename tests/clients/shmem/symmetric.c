/*
 * OpenSHMEM on static data, which the program maps in place, and on the heap, which Weft
 * allocates. PE 0 ends by printing a lower bound of the traffic, as the MPI programs do.
 */

#include <shmem.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 40000, ROUNDS = 50 };

typedef struct {
    long lock;
    long flag;
    long guarded;
    long counter;
    long owner;
    int narrow;
    unsigned long bits;
    long data[WORDS];
} Shared;

static Shared in_image;
static long sync_space[SHMEM_SYNC_SIZE], work_space[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 2];
static int me, pes, left, right;
static const char* place;
static long bytes_moved;

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "FAILED on PE %d, %s, line %d: %s\n", me, place, __LINE__,     \
                            #condition),                                                           \
                    shmem_global_exit(1)))

static long word(int pe, int size, int i) {
    return ((long)pe << 48) + ((long)size << 24) + i;
}

static long sum_of_all(long term) {
    static long mine, sum;
    mine = term;
    shmem_barrier_all();
    shmem_long_sum_to_all(&sum, &mine, 1, 0, 0, pes, work_space, sync_space);
    shmem_barrier_all();
    return sum;
}

/* The flag, behind a fence, is all that tells the target that the data is there. */
static void put_and_get(Shared* shared, int size) {
    static long local[WORDS];
    for (int i = 0; i < size; ++i)
        local[i] = word(me, size, i);
    shmem_long_put_nbi(shared->data, local, size, right);
    shmem_fence();
    shmem_long_p(&shared->flag, size, right);
    shmem_long_wait_until(&shared->flag, SHMEM_CMP_EQ, size);
    for (int i = 0; i < size; ++i)
        CHECK(shared->data[i] == word(left, size, i));
    shmem_barrier_all();

    memset(local, 0, sizeof local);
    shmem_long_get(local, shared->data, size, right);
    for (int i = 0; i < size; ++i)
        CHECK(local[i] == word(me, size, i));
    shmem_barrier_all();
    bytes_moved += 2L * size * (long)sizeof(long);
}

static void strided(Shared* shared) {
    const long source[] = {me, me + 1, me + 2};
    shmem_long_iput(shared->data, source, 5, 1, 3, right);
    shmem_barrier_all();
    CHECK(shared->data[0] == left && shared->data[5] == left + 1 && shared->data[10] == left + 2);
    shmem_barrier_all();
}

static void atomics(Shared* shared) {
    long tickets = 0;
    for (int round = 0; round < ROUNDS; ++round) {
        tickets += shmem_long_atomic_fetch_inc(&shared->counter, 0);
        shmem_int_atomic_add(&shared->narrow, 3, right);
    }
    shmem_ulong_atomic_or(&shared->bits, 3UL << 2 * me, 0);
    shmem_fence();
    CHECK(shmem_ulong_atomic_fetch_xor(&shared->bits, 1UL << 2 * me, 0) >> 2 * me & 1);
    const long won = shmem_long_atomic_compare_swap(&shared->owner, 0, me + 1, 0) == 0;

    const long drawn = (long)pes * ROUNDS;
    CHECK(sum_of_all(tickets) == drawn * (drawn - 1) / 2);
    CHECK(sum_of_all(won) == 1);
    CHECK(shmem_int_atomic_swap(&shared->narrow, 0, right) == 3 * ROUNDS);
    CHECK(shmem_ulong_atomic_fetch(&shared->bits, 0) == 0xaaaaaaaaaaaaaaaaUL >> (64 - 2 * pes));
    shmem_barrier_all();
}

static void locked(Shared* shared) {
    for (int round = 0; round < 5; ++round) {
        shmem_set_lock(&shared->lock);
        shmem_long_p(&shared->guarded, shmem_long_g(&shared->guarded, 0) + 1, 0);
        shmem_quiet();
        shmem_clear_lock(&shared->lock);
    }
    shmem_barrier_all();
    CHECK(shmem_long_g(&shared->guarded, 0) == 5L * pes);
}

static void collectives(Shared* shared) {
    shared->owner = 100 + me;
    shmem_barrier_all();
    shmem_fcollect64(shared->data, &shared->owner, 1, 0, 0, pes, sync_space);
    for (int pe = 0; pe < pes; ++pe)
        CHECK(shared->data[pe] == 100 + pe);
    shmem_barrier_all();
    shmem_broadcast64(shared->data, &shared->owner, 1, pes - 1, 0, 0, pes, sync_space);
    CHECK(me == pes - 1 || shared->data[0] == 100 + pes - 1);
    shmem_barrier_all();
}

static void use(Shared* shared, const char* name) {
    place = name;
    shmem_barrier_all();
    put_and_get(shared, 1);
    put_and_get(shared, 500);
    put_and_get(shared, WORDS);
    strided(shared);
    atomics(shared);
    locked(shared);
    collectives(shared);
}

int main(int argc, char** argv) {
    (void)argv; // Any argument says that some PEs are reached over a network.
    for (int i = 0; i < SHMEM_SYNC_SIZE; ++i)
        sync_space[i] = SHMEM_SYNC_VALUE;
    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    left = (me + pes - 1) % pes;
    right = (me + 1) % pes;

    use(&in_image, "static data");
    Shared* on_heap = shmem_calloc(1, sizeof *on_heap);
    use(on_heap, "the heap");

    place = "a pointer to the heap";
    long* theirs = shmem_ptr(&on_heap->flag, right);
    // Only where shared memory joins all PEs.
    CHECK(theirs != NULL || argc > 1);
    if (theirs != NULL)
        *theirs = -me;
    else
        shmem_long_p(&on_heap->flag, -me, right);
    shmem_barrier_all();
    CHECK(on_heap->flag == -left);

    place = "a context";
    shmem_ctx_t context;
    CHECK(shmem_ctx_create(0, &context) == 0);
    shmem_ctx_long_p(context, &on_heap->guarded, me, right);
    shmem_ctx_long_p(context, &in_image.guarded, me, right);
    shmem_ctx_quiet(context);
    shmem_barrier_all();
    CHECK(on_heap->guarded == left && in_image.guarded == left);
    shmem_ctx_destroy(context);

    const long total = sum_of_all(bytes_moved);
    if (me == 0)
        printf("sent %d messages %ld bytes, and 0 messages to self\n", pes * ROUNDS, total);
    shmem_free(on_heap);
    shmem_finalize();
    return 0;
}
