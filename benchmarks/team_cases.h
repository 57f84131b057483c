/* What the two benchmarks of teams share. Each case prints its name and its nanoseconds. */

#pragma once

#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { LARGEST_PUT = 4096, WARM_UP = 20000, TIMED = 200000 };

/* The benchmark's own part. A signal's value only grows. */
static void put_and_signal(size_t size, uint64_t value);
static void await_signal(uint64_t value);
static void barrier(void);

static double nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* A size of zero stands for the barrier. Otherwise it gives half a round trip. */
static double time_case(int rank, size_t size, long count) {
    static uint64_t value;
    barrier();
    const double start = nanoseconds();
    for (long i = 0; i < count; ++i) {
        if (size == 0) {
            barrier();
            continue;
        }
        if (++value, rank == 0)
            put_and_signal(size, value);
        await_signal(value);
        if (rank != 0)
            put_and_signal(size, value);
    }
    return (nanoseconds() - start) / (double)count / (size == 0 ? 1 : 2);
}

static void run_cases(int rank) {
    const char* const names[] = {"barrier", "put_signal_8", "put_signal_4k"};
    const size_t sizes[] = {0, 8, LARGEST_PUT};
    for (int i = 0; i < 3; ++i) {
        time_case(rank, sizes[i], WARM_UP);
        const double time = time_case(rank, sizes[i], TIMED);
        if (rank == 0)
            printf("%s %.1f\n", names[i], time);
    }
    fflush(stdout);
    barrier();
}
