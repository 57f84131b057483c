/*
 * Usage: until_stopped FOLDER SEED [LONGEST [passive]]
 *
 * Checked traffic of every kind, for a test that breaks the network meanwhile. Rank 0 writes the
 * number of each round to FOLDER/round, and the job ends a few rounds after FOLDER/stop appears.
 *
 * All messages have one tag, so one that is lost, repeated or overtaken fails its check. Each rank
 * also counts in its partner's window, where an atomic that is applied twice would show.
 * With `passive` there is only that, and rank 1 makes no MPI call meanwhile.
 */

#include "harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MESSAGES = 24, ATOMICS = 8, LAST_ROUNDS = 3, DATA_OFFSET = 64 };

static size_t longest = (size_t)3 * MIB;
static unsigned seed;

/* Each power of two is as likely, and the first message of a round is long enough for all rails. */
static size_t size_of(int serial) {
    unsigned state = seed + 2654435761U * (unsigned)serial;
    const size_t limit = (size_t)2 << rand_r(&state) % 20;
    return serial % MESSAGES == 0 ? longest : (size_t)rand_r(&state) % limit % longest;
}

static void exchange(int round) {
    MPI_Request requests[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    uint8_t* in[MESSAGES];
    uint8_t* out[MESSAGES];
    const int first = round * MESSAGES;
    for (int i = 0; i < MESSAGES; ++i) {
        const size_t size = size_of(first + i);
        in[i] = buffer_new(size);
        out[i] = message_new(size, first + i);
        MPI_Isend(out[i], (int)size, MPI_BYTE, partner, 0, MPI_COMM_WORLD, &requests[MESSAGES + i]);
    }
    for (int i = 0; i < MESSAGES; ++i)
        MPI_Irecv(in[i], (int)size_of(first + i), MPI_BYTE, partner, 0, MPI_COMM_WORLD,
                  &requests[i]);
    /* A buffer is spoilt as soon as its send is complete, so it can't serve to send again. */
    for (int i = 0; i < MESSAGES; ++i) {
        MPI_Wait(&requests[MESSAGES + i], MPI_STATUS_IGNORE);
        fill_pattern(out[i], size_of(first + i), rank, -1);
    }
    MPI_Waitall(MESSAGES, requests, statuses);
    for (int i = 0; i < MESSAGES; ++i) {
        const size_t size = size_of(first + i);
        describe("message %d of %zu bytes", first + i, size);
        check_status(&statuses[i], partner, 0, size);
        check_message(in[i], size, partner, first + i);
        buffer_free(in[i], size);
        buffer_free(out[i], size);
    }
}

static void access_window(MPI_Win window, int round) {
    const int64_t one = 1;
    for (int i = 0; i < ATOMICS; ++i) {
        int64_t before = -1;
        describe("atomic %d of round %d", i, round);
        MPI_Fetch_and_op(&one, &before, MPI_INT64_T, partner, 0, MPI_SUM, window);
        MPI_Win_flush(partner, window);
        CHECK(before == (int64_t)round * ATOMICS + i);
    }
    /* One put, then the same again as many short ones. */
    const size_t sizes[] = {size_of(round * MESSAGES + round % 2) + 1, 16 * KIB};
    for (int i = 0; i < LENGTH(sizes); ++i) {
        const size_t size = sizes[i];
        const size_t piece = i == 0 ? size : 64;
        describe("a put and a get of %zu bytes in round %d", size, round);
        uint8_t* out = message_new(size, 2 * round + i);
        uint8_t* in = buffer_new(size);
        for (size_t at = 0; at < size; at += piece)
            MPI_Put(out + at, (int)piece, MPI_BYTE, partner, (MPI_Aint)(DATA_OFFSET + at),
                    (int)piece, MPI_BYTE, window);
        MPI_Win_flush(partner, window);
        message_free(out, size, 2 * round + i);
        MPI_Get(in, (int)size, MPI_BYTE, partner, DATA_OFFSET, (int)size, MPI_BYTE, window);
        MPI_Win_flush(partner, window);
        check_pattern(in, size, rank, 2 * round + i);
        buffer_free(in, size);
    }
}

/* On rank 0. Gives the rounds that are left. */
static int end_round(int round, int rounds_left) {
    const int file = open("round", O_WRONLY | O_CREAT, 0644);
    CHECK(dprintf(file, "%d\n", round + 1) > 0 && close(file) == 0);
    return rounds_left - (access("stop", F_OK) == 0);
}

static void run_together(MPI_Win window) {
    for (int round = 0, rounds_left = LAST_ROUNDS; rounds_left != 0; ++round) {
        exchange(round);
        access_window(window, round);
        if (rank == 0)
            rounds_left = end_round(round, rounds_left);
        MPI_Bcast(&rounds_left, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

static void run_passively(MPI_Win window) {
    if (rank != 0) {
        while (access("done", F_OK) != 0)
            usleep(10000);
        return;
    }
    for (int round = 0, rounds_left = LAST_ROUNDS; rounds_left != 0; ++round) {
        access_window(window, round);
        rounds_left = end_round(round, rounds_left);
    }
    CHECK(close(creat("done", 0644)) == 0);
}

int main(int argc, char** argv) {
    test_begin(MPI_THREAD_SINGLE);
    CHECK(argc >= 3 && chdir(argv[1]) == 0);
    seed = (unsigned)atoi(argv[2]);
    if (argc > 3)
        longest = (size_t)atol(argv[3]);
    const size_t window_size = DATA_OFFSET + longest + 16 * KIB;
    void* memory = calloc(1, window_size);
    MPI_Win window;
    MPI_Win_create(memory, (MPI_Aint)window_size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    if (argc > 4)
        run_passively(window);
    else
        run_together(window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(memory);
    return test_end();
}
