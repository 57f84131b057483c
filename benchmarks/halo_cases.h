/*
 * What the halo benchmarks share: two processes send each other one face of their 256-cubed grids
 * of doubles, or a column of a square matrix, at the same time. Each case prints its name and
 * the microseconds of one exchange.
 */

#pragma once

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { EDGE = 256, PLANE = EDGE * EDGE, CELLS = PLANE * EDGE };

/* In doubles. The one that is sent starts at `step`, and the one that is received at 0. */
struct face {
    const char* name;
    size_t blocks, block, stride, step;
};

static const struct face faces[] = {
    {"x_face", PLANE, 1, EDGE, EDGE - 1},       {"y_face", EDGE, EDGE, PLANE, PLANE - EDGE},
    {"z_face", 1, PLANE, PLANE, CELLS - PLANE}, {"column_2000", 2000, 1, 2000, 1999},
    {"column_2048", 2048, 1, 2048, 2047}, /* All its cells compete for one set of each cache. */
};

/* The benchmark's own part. `agree` gives both processes the first one's value. */
static void prepare(const struct face* face);
static void exchange(double* out, double* in);
static int agree(int value);

static double seconds_of(long count, double* out, double* in) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; ++i)
        exchange(out, in);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
}

/* Gives 1 if a face arrived wrong. */
static int run_cases(int rank, const char* pattern) {
    double* grid = malloc(CELLS * sizeof *grid);
    int wrong = grid == NULL;
    for (size_t f = 0; f < sizeof faces / sizeof *faces && !wrong; ++f) {
        const struct face* face = &faces[f];
        if (pattern != NULL && fnmatch(pattern, face->name, 0) != 0)
            continue;
        for (size_t i = 0; i < CELLS; ++i)
            grid[i] = (double)(2 * i + rank);
        prepare(face);
        long count = 1;
        while (agree(seconds_of(count, grid + face->step, grid) < 0.1))
            count *= 2;
        const double seconds = seconds_of(count, grid + face->step, grid);
        for (size_t i = 0; i < face->blocks * face->block; ++i) {
            const size_t at = i / face->block * face->stride + i % face->block;
            wrong |= grid[at] != (double)(2 * (at + face->step) + !rank);
        }
        if (wrong)
            fprintf(stderr, "%s arrived wrong\n", face->name);
        else if (rank == 0)
            printf("%s %.2f\n", face->name, seconds / (double)count * 1e6);
    }
    free(grid);
    return wrong;
}
