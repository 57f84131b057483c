/* MPI_THREAD_MULTIPLE: the threads of each rank send, receive, probe and reduce at once. */

#include "harness.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 35, SHARED_TAGS = THREADS * ROUNDS };

static const int sizes[] = {8, 0, 3000, 200, 30 * KIB, 64, 400 * KIB + 1};

static MPI_Comm own_comms[THREADS], shared_comm;
static _Atomic int times_received[SHARED_TAGS];

static int size_of(int number) {
    return sizes[number % LENGTH(sizes)];
}

/* Each thread has a ring of its own, told apart by tag alone, and sees it in order. */
static void own_ring(int thread) {
    for (int round = 0; round < ROUNDS; ++round) {
        const int serial = thread * ROUNDS + round, size = size_of(thread + round);
        describe("thread %d, round %d of its own ring", thread, round);
        uint8_t* out = message_new(size, serial);
        uint8_t* in = buffer_new(size);
        MPI_Request send;
        MPI_Status status;
        (round % 3 ? MPI_Isend : MPI_Issend)(out, size, MPI_BYTE, right, thread, MPI_COMM_WORLD,
                                             &send);
        MPI_Recv(in, size, MPI_BYTE, left, thread, MPI_COMM_WORLD, &status);
        for (int done = 0; !done;)
            MPI_Test(&send, &done, MPI_STATUS_IGNORE);
        check_status(&status, left, thread, size);
        check_message(in, size, left, serial);
        buffer_free(in, size);
        message_free(out, size, serial);
    }
}

/* The threads compete for the same messages with matched probes. The tag names the message. */
static void shared_queue(int thread) {
    describe("thread %d, competing for messages", thread);
    uint8_t* out[ROUNDS];
    MPI_Request sends[ROUNDS];
    for (int i = 0; i < ROUNDS; ++i) {
        const int tag = thread * ROUNDS + i;
        out[i] = message_new(size_of(tag), SHARED_TAGS + tag);
        MPI_Isend(out[i], size_of(tag), MPI_BYTE, partner, tag, shared_comm, &sends[i]);
    }
    for (int i = 0; i < ROUNDS; ++i) {
        MPI_Message message;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, shared_comm, &message, &status);
        const int tag = status.MPI_TAG, size = size_of(tag);
        CHECK(tag >= 0 && tag < SHARED_TAGS);
        ++times_received[tag];
        uint8_t* in = buffer_new(size);
        MPI_Mrecv(in, size, MPI_BYTE, &message, &status);
        check_status(&status, partner, tag, size);
        check_message(in, size, partner, SHARED_TAGS + tag);
        buffer_free(in, size);
    }
    MPI_Waitall(ROUNDS, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < ROUNDS; ++i) {
        const int tag = thread * ROUNDS + i;
        message_free(out[i], size_of(tag), SHARED_TAGS + tag);
    }
}

/* A thread blocked in a call must let another thread of its rank make the matching one. */
static void between_threads(int thread) {
    describe("thread %d, with another thread of its rank", thread);
    const int tag = THREADS + thread / 2;
    for (int i = 0; i < LENGTH(sizes); ++i) {
        const int serial = 2 * SHARED_TAGS + tag * LENGTH(sizes) + i;
        uint8_t* data = thread % 2 ? message_new(sizes[i], serial) : buffer_new(sizes[i]);
        if (thread % 2) {
            MPI_Ssend(data, sizes[i], MPI_BYTE, rank, tag, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, sizes[i], MPI_BYTE, rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check_message(data, sizes[i], rank, serial);
        }
        buffer_free(data, sizes[i]);
    }
}

static void own_collectives(int thread) {
    describe("thread %d, reducing", thread);
    for (int round = 0; round < 5; ++round) {
        int sum = rank + thread * round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, own_comms[thread]);
        CHECK(sum == ranks * (ranks - 1) / 2 + ranks * thread * round);
    }
}

static void* work(void* argument) {
    const int thread = (int)(intptr_t)argument;
    own_ring(thread);
    shared_queue(thread);
    between_threads(thread);
    own_collectives(thread);
    return NULL;
}

int main(void) {
    test_begin(MPI_THREAD_MULTIPLE);
    MPI_Comm_dup(MPI_COMM_WORLD, &shared_comm);
    for (int t = 0; t < THREADS; ++t)
        MPI_Comm_dup(MPI_COMM_WORLD, &own_comms[t]);

    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; ++t)
        CHECK(pthread_create(&threads[t], NULL, work, (void*)(intptr_t)t) == 0);
    for (int t = 0; t < THREADS; ++t)
        CHECK(pthread_join(threads[t], NULL) == 0);

    describe("the end");
    for (int tag = 0; tag < SHARED_TAGS; ++tag)
        CHECK(times_received[tag] == 1);
    for (int t = 0; t < THREADS; ++t)
        MPI_Comm_free(&own_comms[t]);
    MPI_Comm_free(&shared_comm);
    return test_end();
}
