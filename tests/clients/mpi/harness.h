/*
 * What the MPI test programs share.
 *
 * A message is named by its sender and a serial number that both sides know, and its bytes depend
 * on both and on their position. Receivers count what they have checked, and rank 0 ends by
 * printing the job's totals, which `mpi_job` holds against Weft's own counters. Nothing else goes
 * to stdout. The first failed check ends the job.
 */
#pragma once

#include <mpi.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* What a buffer holds wherever no message belongs. */
enum { UNTOUCHED = 0xa5 };

/* The harness's own messages use this tag, so it is not free on MPI_COMM_WORLD. */
enum { TOKEN_TAG = 32767 };

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* In MPI_COMM_WORLD. Ranks pair up as 0-1, 2-3 and so on, and also form a ring. */
extern int rank, ranks, partner, left, right;

void test_begin(int thread_level);
int test_end(void);
/* In place of test_end, on every rank, when the test cannot run here. */
int test_skip(const char* reason);

/* Says what this thread is doing, for the message of a failed check. */
__attribute__((format(printf, 1, 2))) void describe(const char* format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void fail(const char* format, ...);

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : fail("%s:%d: %s is false", __FILE__, __LINE__, #condition))

/* An UNTOUCHED buffer between two guards. Its alignment varies with the size. */
uint8_t* buffer_new(size_t size);
/* Checks the guards. */
void buffer_free(uint8_t* buffer, size_t size);
/* A buffer that holds this rank's message `serial`. */
uint8_t* message_new(size_t size, int serial);
/* Frees a sent message, after checking that sending did not change it. */
void message_free(uint8_t* message, size_t size, int serial);

void fill_pattern(uint8_t* data, size_t size, int sender, int serial);
void check_pattern(const uint8_t* data, size_t size, int sender, int serial);
void check_untouched(const uint8_t* data, size_t size);
void check_status(const MPI_Status* status, int source, int tag, size_t size);
/* Checks the pattern of a message that came point-to-point, and counts it. */
void check_message(const uint8_t* data, size_t size, int sender, int serial);

/* Count traffic that check_message does not see. Both must be lower bounds. */
void count_message(int sender, size_t size);
void count_bytes(int sender, size_t size);

/* Shares out costly cases, so that a job of many ranks runs each on one pair and not on all. */
bool is_this_pairs_turn(int case_number);

/* An empty message that tells a peer to go on. */
void send_token(int peer);
void await_token(int peer);

/* A barrier that leaves the cores to the ranks that still work. */
void sleepy_barrier(void);
