/*
 * One-sided calls that one of Open MPI's components gets wrong, on windows of every flavour.
 * The argument is the thread level: `single` or `multiple`.
 */

#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 20, TERMS = 64, REGIONS = 60 };

typedef struct {
    double real;
    short halves[TERMS];
    int words[TERMS];
    signed char owner;
} Exposed;

#define AT(member) (base + (MPI_Aint)offsetof(Exposed, member))

/* Every rank updates rank 0's Exposed, which is at displacement `base`. */
static void update_together(MPI_Win window, Exposed* mine, MPI_Aint base) {
    short halves[TERMS], old_half;
    int words[TERMS], old_word;
    for (int i = 0; i < TERMS; ++i)
        words[i] = halves[i] = 1;
    const double real = 0.25;
    double old_real;
    const signed char nobody = 0, me = (signed char)(rank + 1);
    signed char old_owner = -1;
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);

    memset(mine, 0, sizeof *mine);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < ROUNDS; ++round) {
        MPI_Accumulate(halves, TERMS, MPI_SHORT, 0, AT(halves), TERMS, MPI_SHORT, MPI_SUM, window);
        MPI_Fetch_and_op(halves, &old_half, MPI_SHORT, 0, AT(halves), MPI_SUM, window);
        MPI_Accumulate(words, TERMS / 2, pair, 0, AT(words), TERMS / 2, pair, MPI_SUM, window);
        MPI_Fetch_and_op(words, &old_word, MPI_INT, 0, AT(words), MPI_SUM, window);
        MPI_Fetch_and_op(&real, &old_real, MPI_DOUBLE, 0, AT(real), MPI_SUM, window);
        MPI_Win_flush(0, window);
    }
    MPI_Compare_and_swap(&me, &nobody, &old_owner, MPI_SIGNED_CHAR, 0, AT(owner), window);
    MPI_Win_unlock_all(window);
    MPI_Type_free(&pair);

    int winners = old_owner == nobody;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(winners == 1);
    if (rank == 0) {
        const int updates = ranks * ROUNDS;
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        CHECK(mine->real == real * updates);
        for (int i = 0; i < TERMS; ++i) {
            CHECK(mine->halves[i] == (i == 0 ? 2 : 1) * updates);
            CHECK(mine->words[i] == (i == 0 ? 2 : 1) * updates);
        }
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Requests that write and read the last byte of each of many attached regions. */
static void reach_many_regions(MPI_Win window) {
    enum { SIZE = 8, STRIDE = 8 * KIB };
    uint8_t* memory = calloc(REGIONS, STRIDE);
    CHECK(memory != NULL);
    for (size_t i = 0; i < REGIONS; ++i)
        MPI_Win_attach(window, memory + i * STRIDE, SIZE);
    MPI_Aint mine, theirs;
    MPI_Get_address(memory, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    count_message(right, sizeof theirs);

    MPI_Win_lock_all(0, window);
    for (MPI_Aint i = 0; i < REGIONS; ++i) {
        const MPI_Aint last = theirs + i * STRIDE + SIZE - 1;
        const uint8_t out = (uint8_t)(i + 1);
        uint8_t in = 0;
        MPI_Request request;
        MPI_Rput(&out, 1, MPI_BYTE, right, last, 1, MPI_BYTE, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Win_flush(right, window);
        MPI_Rget(&in, 1, MPI_BYTE, right, last, 1, MPI_BYTE, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in == out);
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < REGIONS; ++i) {
        CHECK(memory[i * STRIDE + SIZE - 1] == i + 1);
        MPI_Win_detach(window, memory + i * STRIDE);
    }
    free(memory);
}

/* Each pair of ranks makes its windows at the same moment as the others. */
static void use_disjoint_communicators(void) {
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    for (int round = 0; round < 5 * ROUNDS; ++round) {
        int exposed = -1;
        MPI_Win window;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, pair, &window);
        MPI_Win_fence(0, window);
        MPI_Put(&rank, 1, MPI_INT, partner % 2, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        CHECK(exposed == partner);
        MPI_Win_free(&window);
    }
    MPI_Comm_free(&pair);
}

int main(int argc, char** argv) {
    const bool multiple = argc > 1 && strcmp(argv[1], "multiple") == 0;
    test_begin(multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Win window;
    Exposed* mine;

    describe("MPI_Win_allocate");
    MPI_Win_allocate(sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &window);
    update_together(window, mine, 0);
    MPI_Win_free(&window);

    mine = malloc(sizeof *mine);
    CHECK(mine != NULL);
    describe("MPI_Win_create");
    MPI_Win_create(mine, sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    update_together(window, mine, 0);
    MPI_Win_free(&window);

    describe("MPI_Win_create_dynamic");
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, mine, sizeof *mine);
    MPI_Aint base;
    MPI_Get_address(mine, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    update_together(window, mine, base);
    MPI_Win_detach(window, mine);
    reach_many_regions(window);
    MPI_Win_free(&window);
    free(mine);

    describe("disjoint communicators");
    use_disjoint_communicators();
    return test_end();
}
