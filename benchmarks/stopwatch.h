/* Times a step that several processes take together. */

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline int by_value(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Seconds for each call of `step`: the median of five batches of 15 to 30 ms, after two to warm up.
 * `agree` turns each process's time for a batch into the one that all of them go by. */
static inline double seconds_per(void (*step)(void), double (*agree)(double)) {
    double samples[5];
    long steps = 1;
    for (int kept = 0, warm = 0; kept < 5;) {
        const double start = now();
        for (long i = 0; i < steps; i++)
            step();
        const double took = agree(now() - start);
        if (warm >= 2)
            samples[kept++] = took / (double)steps;
        else if (took < 0.015)
            steps *= took < 0.001 ? 8 : 2, warm = 0;
        else
            warm++;
    }
    qsort(samples, 5, sizeof *samples, by_value);
    return samples[2];
}

/* Whether the command line names this case, or names none. */
static inline int is_wanted(const char* name, char** names) {
    for (char** each = names; *each != NULL; each++)
        if (strcmp(*each, name) == 0)
            return 1;
    return *names == NULL;
}

/* The line that `compare` reads. */
static inline void print_figure(const char* name, double value, const char* unit) {
    printf("%s %.4g %s\n", name, value, unit);
    fflush(stdout);
}
