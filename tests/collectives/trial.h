/* One rank's part in a collective that a seed chooses, with the result that a plain reference
 * gives. */
#pragma once

#include <weft/collective.h>

#include <stdbool.h>

BEGIN_C_DECLS

typedef struct TrialBuffer {
    unsigned char* bytes; /* Guards lie before and after. */
    size_t size;
    unsigned char* expected; /* the same bytes afterwards */
    size_t* counts;
    ptrdiff_t* offsets;
} TrialBuffer;

typedef struct Trial {
    weft_collective_t collective; /* It always gives offsets for a vector that takes them. */
    bool reduces;
    bool in_place;
    size_t element; /* bytes */
    TrialBuffer source;
    TrialBuffer target;
    size_t defined; /* bytes of the target; the rest may hold anything */
    char description[128];
} Trial;

/* The next of a fixed sequence of numbers. */
uint64_t trial_random(uint64_t* state);

/* All ranks give the same seed and limit. No buffer has much more than `most_bytes`. */
Trial* trial_new(uint64_t seed, uint32_t ranks, uint32_t rank, size_t most_bytes);

/* Null if both buffers hold what they should, and otherwise the trial's description. */
const char* trial_fault(const Trial* trial);
void trial_free(Trial* trial);

END_C_DECLS
