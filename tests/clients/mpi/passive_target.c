/*
 * One-sided calls on a window over the program's own memory, within a host. They go through Weft,
 * exclude each other whatever their kind, and need no call from their target.
 */

#include "harness.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { ROUNDS = 200, PIECES = 300, PIECE = 24 };

typedef struct {
    _Atomic int64_t finished; /* origins */
    int64_t owner;            /* of the lock that guards `guarded` */
    int64_t guarded;
    double sum;
} Words;

#define AT(member) ((MPI_Aint)offsetof(Words, member))

/* It is taken by a compare-and-swap, and released by a swap. */
static void add_under_lock(MPI_Win window) {
    const int64_t nobody = 0, me = rank + 1;
    int64_t old = -1, value = 0;
    while (old != nobody) {
        MPI_Compare_and_swap(&me, &nobody, &old, MPI_INT64_T, 0, AT(owner), window);
        MPI_Win_flush(0, window);
    }
    MPI_Get(&value, 1, MPI_INT64_T, 0, AT(guarded), 1, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    ++value;
    MPI_Put(&value, 1, MPI_INT64_T, 0, AT(guarded), 1, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    MPI_Fetch_and_op(&nobody, &old, MPI_INT64_T, 0, AT(owner), MPI_REPLACE, window);
    MPI_Win_flush(0, window);
    CHECK(old == me);
}

static void update_while_target_spins(void) {
    Words* words = calloc(1, sizeof *words);
    CHECK(words != NULL);
    MPI_Win window;
    MPI_Win_create(words, sizeof *words, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    if (rank == 0) {
        while (words->finished != ranks - 1) {
        }
    } else {
        const double half = 0.5;
        const int64_t one = 1;
        for (int round = 0; round < ROUNDS; ++round) {
            add_under_lock(window);
            MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, AT(sum), 1, MPI_DOUBLE, MPI_SUM, window);
        }
        MPI_Win_flush(0, window);
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, AT(finished), 1, MPI_INT64_T, MPI_SUM, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    CHECK(rank != 0 || words->guarded == (ranks - 1) * ROUNDS);
    CHECK(rank != 0 || words->sum == (ranks - 1) * ROUNDS * 0.5);
    free(words);
}

static void scatter_to_right(void) {
    const size_t size = PIECES * PIECE;
    uint8_t* exposed = buffer_new(size);
    MPI_Win window;
    MPI_Win_create(exposed, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 0; round < ROUNDS / 10; ++round) {
        uint8_t* message = message_new(size, round);
        MPI_Win_fence(0, window);
        for (MPI_Aint at = 0; at < (MPI_Aint)size; at += PIECE)
            MPI_Put(message + at, PIECE, MPI_BYTE, right, at, PIECE, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        check_pattern(exposed, size, left, round);
        count_bytes(left, size);
        message_free(message, size, round);
    }
    MPI_Win_free(&window);
    buffer_free(exposed, size);
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    describe("a target that spins");
    update_while_target_spins();
    describe("scattered puts");
    scatter_to_right();
    return test_end();
}
