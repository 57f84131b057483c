#include "harness.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GUARD = 64 };

int rank, ranks, partner, left, right;

static _Thread_local char description[200];
static atomic_uint_fast64_t peer_messages, peer_bytes, self_messages;

void test_begin(int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    describe("start");
    CHECK(provided >= thread_level);
    partner = (rank ^ 1) < ranks ? rank ^ 1 : MPI_PROC_NULL;
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
}

int test_end(void) {
    sleepy_barrier();
    const uint64_t mine[] = {peer_messages, peer_bytes, self_messages};
    uint64_t all[LENGTH(mine)];
    MPI_Reduce(mine, all, LENGTH(mine), MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("sent %" PRIu64 " messages %" PRIu64 " bytes, and %" PRIu64 " messages to self\n",
               all[0], all[1], all[2]);
    return MPI_Finalize();
}

int test_skip(const char* reason) {
    if (rank == 0)
        printf("skipped: %s\n", reason);
    return MPI_Finalize();
}

void describe(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void fail(const char* format, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED on rank %d of %d, in %s: %s\n", rank, ranks, description, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static size_t front_guard(size_t size) {
    return GUARD + size % 13;
}

uint8_t* buffer_new(size_t size) {
    const size_t whole = front_guard(size) + size + GUARD;
    uint8_t* block = malloc(whole);
    CHECK(block != NULL);
    memset(block, UNTOUCHED, whole);
    return block + front_guard(size);
}

void buffer_free(uint8_t* buffer, size_t size) {
    uint8_t* block = buffer - front_guard(size);
    check_untouched(block, front_guard(size));
    check_untouched(buffer + size, GUARD);
    free(block);
}

uint8_t* message_new(size_t size, int serial) {
    uint8_t* message = buffer_new(size);
    fill_pattern(message, size, rank, serial);
    return message;
}

void message_free(uint8_t* message, size_t size, int serial) {
    check_pattern(message, size, rank, serial);
    buffer_free(message, size);
}

static uint64_t scramble(uint64_t value) {
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* The eight bytes at `offset`. They never repeat within a message, even 4 GiB further on. */
static uint64_t pattern_word(int sender, int serial, size_t offset) {
    return scramble(scramble((uint64_t)(sender + 1) << 32 | (uint32_t)serial) + offset);
}

void fill_pattern(uint8_t* data, size_t size, int sender, int serial) {
    size_t offset = 0;
    for (; offset + 8 <= size; offset += 8) {
        const uint64_t word = pattern_word(sender, serial, offset);
        memcpy(data + offset, &word, 8);
    }
    const uint64_t tail = pattern_word(sender, serial, offset);
    memcpy(data + offset, &tail, size - offset);
}

void check_pattern(const uint8_t* data, size_t size, int sender, int serial) {
    size_t offset = 0;
    for (; offset + 8 <= size; offset += 8) {
        const uint64_t word = pattern_word(sender, serial, offset);
        if (memcmp(data + offset, &word, 8) != 0)
            break;
    }
    /* What is left is the tail, or starts with a wrong word. */
    const uint64_t word = pattern_word(sender, serial, offset);
    const uint8_t* expected = (const uint8_t*)&word;
    for (size_t i = 0; i < 8 && offset + i < size; ++i) {
        if (data[offset + i] != expected[i])
            fail("byte %zu of %zu in message %d from rank %d is 0x%02x, not 0x%02x", offset + i,
                 size, serial, sender, data[offset + i], expected[i]);
    }
}

void check_untouched(const uint8_t* data, size_t size) {
    for (size_t i = 0; i < size; ++i) {
        if (data[i] != UNTOUCHED)
            fail("byte %zu of %zu outside the message was set to 0x%02x", i, size, data[i]);
    }
}

void check_status(const MPI_Status* status, int source, int tag, size_t size) {
    MPI_Count bytes;
    MPI_Get_elements_x(status, MPI_BYTE, &bytes);
    if (status->MPI_SOURCE != source || status->MPI_TAG != tag || bytes != (MPI_Count)size)
        fail("the status has source %d, tag %d and %lld bytes, not %d, %d and %zu",
             status->MPI_SOURCE, status->MPI_TAG, (long long)bytes, source, tag, size);
}

void check_message(const uint8_t* data, size_t size, int sender, int serial) {
    check_pattern(data, size, sender, serial);
    count_message(sender, size);
}

void count_message(int sender, size_t size) {
    atomic_fetch_add(sender == rank ? &self_messages : &peer_messages, 1);
    count_bytes(sender, size);
}

void count_bytes(int sender, size_t size) {
    if (sender != rank)
        peer_bytes += size;
}

bool is_this_pairs_turn(int case_number) {
    return case_number % (ranks / 2) == rank / 2;
}

void send_token(int peer) {
    MPI_Send(NULL, 0, MPI_BYTE, peer, TOKEN_TAG, MPI_COMM_WORLD);
}

void await_token(int peer) {
    MPI_Recv(NULL, 0, MPI_BYTE, peer, TOKEN_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    count_message(peer, 0);
}

void sleepy_barrier(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(2000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}
