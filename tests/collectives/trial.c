#include "trial.h"

#include "reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Data repeats after this many elements. No size that an algorithm cuts at is a multiple of it. */
enum { PERIOD = 61, LARGEST_ELEMENT = 32, GUARD = 64, UNTOUCHED = 0xa5 };

/* What all ranks agree on. */
typedef struct Plan {
    uint64_t seed;
    uint32_t ranks;
    uint32_t rank;
    Trial* trial;
} Plan;

uint64_t trial_random(uint64_t* state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static uint64_t hash(const Plan* plan, uint64_t a, uint64_t b, uint64_t c) {
    uint64_t state = plan->seed ^ a << 48 ^ b << 32 ^ c << 16;
    return trial_random(&state);
}

static bool is_vector(weft_collective_kind_t kind) {
    return kind >= WEFT_REDUCE_SCATTERV && (kind - WEFT_REDUCE_SCATTERV) % 2 == 0;
}

/* The elements that go from one rank to another. An alltoall in place needs that symmetric. */
static size_t count_between(const Plan* plan, uint32_t from, uint32_t to) {
    const weft_collective_t* collective = &plan->trial->collective;
    if (!is_vector(collective->kind))
        return collective->count;
    const uint64_t random =
        plan->trial->in_place && from > to ? hash(plan, to, from, 999) : hash(plan, from, to, 999);
    return random % 4 == 0 ? 0 : random / 4 % (collective->count + 1) >> random % 3 * 3;
}

static void tile(unsigned char* to, size_t count, size_t first, const unsigned char* period,
                 size_t element) {
    for (size_t done = 0, run = 0; done < count; done += run) {
        const size_t phase = (first + done) % PERIOD;
        run = PERIOD - phase < count - done ? PERIOD - phase : count - done;
        memcpy(to + done * element, period + phase * element, run * element);
    }
}

static void make_period(const Plan* plan, unsigned char* period, uint32_t from, uint32_t to) {
    const Trial* trial = plan->trial;
    memset(period, UNTOUCHED, PERIOD * trial->element);
    for (size_t i = 0; trial->reduces && i < PERIOD; ++i)
        make_operand(trial->collective.type, hash(plan, from, to, i), period + i * trial->element);
    for (size_t i = 0; !trial->reduces && i < PERIOD * trial->element; ++i)
        period[i] = (unsigned char)hash(plan, from, to, i);
}

static void write_block(const Plan* plan, unsigned char* place, size_t count, uint32_t from,
                        uint32_t to) {
    unsigned char period[PERIOD * LARGEST_ELEMENT];
    if (count == 0)
        return;
    make_period(plan, period, from, to);
    tile(place, count, 0, period, plan->trial->element);
}

static void allocate(TrialBuffer* buffer, size_t size) {
    buffer->size = size;
    buffer->bytes =
        (unsigned char*)memset(malloc(size + 2 * GUARD), UNTOUCHED, size + 2 * GUARD) + GUARD;
    buffer->expected = memset(malloc(size + 1), UNTOUCHED, size);
}

/* Lays out a block for each rank. A vector's lie in reverse order with gaps, half of the time. */
static void allocate_blocks(const Plan* plan, TrialBuffer* buffer, bool is_source,
                            bool is_pairwise) {
    const Trial* trial = plan->trial;
    const bool is_scattered = is_vector(trial->collective.kind) && !trial->reduces &&
                              hash(plan, plan->rank, is_source, 998) % 2 == 0;
    buffer->counts = calloc(plan->ranks, sizeof *buffer->counts);
    buffer->offsets = calloc(plan->ranks, sizeof *buffer->offsets);
    size_t end = 0;
    for (uint32_t i = 0; i < plan->ranks; ++i) {
        const uint32_t rank = is_scattered ? plan->ranks - 1 - i : i;
        buffer->counts[rank] = !is_pairwise ? count_between(plan, rank, rank)
                               : is_source  ? count_between(plan, plan->rank, rank)
                                            : count_between(plan, rank, plan->rank);
        buffer->offsets[rank] = (ptrdiff_t)end;
        end += buffer->counts[rank] + (is_scattered ? 3 : 0);
    }
    allocate(buffer, end * trial->element);
}

static unsigned char* block_of(const Plan* plan, const TrialBuffer* buffer, unsigned char* base,
                               uint32_t rank) {
    return base + (buffer->offsets != NULL ? buffer->offsets[rank] * plan->trial->element : 0);
}

static void prepare_reduction(const Plan* plan) {
    Trial* trial = plan->trial;
    weft_collective_t* collective = &trial->collective;
    const bool scatters = collective->kind >= WEFT_REDUCE_SCATTER;
    if (scatters)
        allocate_blocks(plan, &trial->source, true, false);
    else
        allocate(&trial->source, collective->count * trial->element);
    const size_t inputs = trial->source.size / trial->element;
    const bool gets_result = collective->kind != WEFT_REDUCE || plan->rank == collective->root;
    const size_t outputs = scatters ? trial->source.counts[plan->rank] : gets_result ? inputs : 0;
    trial->in_place &= gets_result;
    allocate(&trial->target, (trial->in_place ? inputs : outputs) * trial->element);
    write_block(plan, trial->in_place ? trial->target.bytes : trial->source.bytes, inputs,
                plan->rank, 0);

    unsigned char result[PERIOD * LARGEST_ELEMENT];
    unsigned char operand[PERIOD * LARGEST_ELEMENT];
    make_period(plan, result, 0, 0);
    for (uint32_t rank = 1; rank < plan->ranks; ++rank) {
        make_period(plan, operand, rank, 0);
        for (size_t at = 0; at < PERIOD * trial->element; at += trial->element)
            reduce_plainly(collective->type, collective->op, result + at, operand + at);
    }
    tile(trial->target.expected, outputs, scatters ? trial->source.offsets[plan->rank] : 0, result,
         trial->element);
    trial->defined = outputs * trial->element;
    collective->source = trial->in_place ? WEFT_IN_PLACE : trial->source.bytes;
}

static void prepare_broadcast(const Plan* plan) {
    Trial* trial = plan->trial;
    const weft_collective_t* collective = &trial->collective;
    allocate(&trial->source, 0);
    allocate(&trial->target,
             collective->kind == WEFT_BROADCAST ? collective->count * trial->element : 0);
    write_block(plan, trial->target.expected, trial->target.size / trial->element, collective->root,
                0);
    if (plan->rank == collective->root)
        memcpy(trial->target.bytes, trial->target.expected, trial->target.size);
    trial->in_place = false;
}

/* Gathers, allgathers and alltoalls. */
static void prepare_collection(const Plan* plan) {
    Trial* trial = plan->trial;
    weft_collective_t* collective = &trial->collective;
    TrialBuffer* source = &trial->source;
    TrialBuffer* target = &trial->target;
    const uint32_t self = plan->rank;
    const bool is_pairwise = collective->kind >= WEFT_ALLTOALL;
    const bool collects = collective->kind >= WEFT_ALLGATHER || self == collective->root;
    trial->in_place &= collects;
    if (is_pairwise)
        allocate_blocks(plan, source, true, true);
    else
        allocate(source, count_between(plan, self, self) * trial->element);
    if (collects)
        allocate_blocks(plan, target, false, is_pairwise);
    else
        allocate(target, 0);

    const TrialBuffer* input = trial->in_place ? target : source;
    for (uint32_t rank = 0; rank < plan->ranks; ++rank) {
        if (is_pairwise || rank == self)
            write_block(plan, block_of(plan, input, input->bytes, rank),
                        count_between(plan, self, rank), self, rank);
        if (collects)
            write_block(plan, block_of(plan, target, target->expected, rank), target->counts[rank],
                        rank, is_pairwise ? self : rank);
    }
    collective->count = count_between(plan, self, self);
    collective->source = trial->in_place ? WEFT_IN_PLACE : source->bytes;
}

static void prepare_scatter(const Plan* plan) {
    Trial* trial = plan->trial;
    weft_collective_t* collective = &trial->collective;
    TrialBuffer* source = &trial->source;
    const bool is_root = plan->rank == collective->root;
    trial->in_place &= is_root;
    if (is_root)
        allocate_blocks(plan, source, true, false);
    else
        allocate(source, 0);
    for (uint32_t rank = 0; is_root && rank < plan->ranks; ++rank)
        write_block(plan, block_of(plan, source, source->bytes, rank), source->counts[rank], rank,
                    rank);
    collective->count = count_between(plan, plan->rank, plan->rank);
    allocate(&trial->target, trial->in_place ? 0 : collective->count * trial->element);
    write_block(plan, trial->target.expected, trial->target.size / trial->element, plan->rank,
                plan->rank);
    collective->source = source->bytes;
}

Trial* trial_new(uint64_t seed, uint32_t ranks, uint32_t rank, size_t most_bytes) {
    Trial* trial = calloc(1, sizeof *trial);
    weft_collective_t* collective = &trial->collective;
    uint64_t state = seed;
    const Plan plan = {trial_random(&state), ranks, rank, trial};
    const weft_collective_kind_t kind = collective->kind =
        trial_random(&state) % WEFT_COLLECTIVE_LAST;
    trial->reduces = kind >= WEFT_REDUCE && kind <= WEFT_REDUCE_SCATTERV;
    collective->type =
        trial_random(&state) % (trial->reduces ? WEFT_TYPE_LAST : WEFT_TYPE_LONG_DOUBLE);
    collective->op = some_op(collective->type, trial_random(&state));
    collective->root = trial_random(&state) % ranks;
    trial->in_place = trial_random(&state) % 3 == 0;
    trial->element = element_size(collective->type);

    /* Sizes are spread evenly over their logarithm, and many are at or next to a power of two. */
    const size_t limit = most_bytes / (kind > WEFT_ALLREDUCE ? ranks : 1);
    const size_t power = (size_t)1 << trial_random(&state) % (64 - __builtin_clzll(limit));
    const uint64_t style = trial_random(&state) % 8;
    const size_t bytes = style < 3 ? power : style == 3 ? 0 : power + trial_random(&state) % power;
    collective->count = (bytes + trial->element - 1) / trial->element + (style == 0 ? 1 : 0);
    snprintf(trial->description, sizeof trial->description,
             "seed %llu at rank %u of %u: kind %d, type %d, op %d, root %u, count %zu%s",
             (unsigned long long)seed, rank, ranks, kind, collective->type, collective->op,
             collective->root, collective->count, trial->in_place ? ", in place" : "");

    const bool scatters = kind == WEFT_SCATTER || kind == WEFT_SCATTERV;
    if (trial->reduces)
        prepare_reduction(&plan);
    else if (kind <= WEFT_BROADCAST)
        prepare_broadcast(&plan);
    else if (scatters)
        prepare_scatter(&plan);
    else
        prepare_collection(&plan);
    memcpy(trial->source.expected, trial->source.bytes, trial->source.size);
    trial->defined = trial->reduces ? trial->defined : trial->target.size;
    collective->target = scatters && trial->in_place ? WEFT_IN_PLACE : trial->target.bytes;
    collective->source_counts = trial->source.counts;
    collective->source_offsets = trial->source.offsets;
    collective->target_counts = trial->target.counts;
    collective->target_offsets = trial->target.offsets;
    return trial;
}

static bool has_guards(const TrialBuffer* buffer) {
    for (size_t i = 0; i < GUARD; ++i)
        if ((buffer->bytes - GUARD)[i] != UNTOUCHED || buffer->bytes[buffer->size + i] != UNTOUCHED)
            return false;
    return true;
}

static bool has_result(const Trial* trial) {
    const TrialBuffer* target = &trial->target;
    if (memcmp(target->bytes, target->expected, trial->defined) == 0)
        return true;
    for (size_t at = 0; trial->reduces && at < trial->defined; at += trial->element)
        if (!same_value(trial->collective.type, target->bytes + at, target->expected + at))
            return false;
    return trial->reduces;
}

const char* trial_fault(const Trial* trial) {
    return has_result(trial) && has_guards(&trial->source) && has_guards(&trial->target) &&
                   memcmp(trial->source.bytes, trial->source.expected, trial->source.size) == 0
               ? NULL
               : trial->description;
}

static void free_buffer(TrialBuffer* buffer) {
    free(buffer->bytes - GUARD);
    free(buffer->expected);
    free(buffer->counts);
    free(buffer->offsets);
}

void trial_free(Trial* trial) {
    free_buffer(&trial->source);
    free_buffer(&trial->target);
    free(trial);
}
