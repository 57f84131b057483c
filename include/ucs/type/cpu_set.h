/* A fixed-size set of CPU numbers. */
#ifndef WEFT_UCS_TYPE_CPU_SET_H
#define WEFT_UCS_TYPE_CPU_SET_H

#include <limits.h>
#include <stddef.h>
#include <string.h>

/** A set holds the CPUs from 0 to UCS_CPU_SETSIZE - 1. */
#define UCS_CPU_SETSIZE 1024

/** One word of a set, and how many CPUs it covers. */
typedef unsigned long ucs_cpu_mask_t;
#define UCS_NCPUBITS (sizeof(ucs_cpu_mask_t) * CHAR_BIT)

/** The index of the word that holds a CPU, and the CPU's bit in that word. */
#define UCS_CPUELT(cpu) ((size_t)(cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(cpu) (1UL << ((size_t)(cpu) & (UCS_NCPUBITS - 1)))

typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPUELT(UCS_CPU_SETSIZE)];
} ucs_cpu_set_t;

/* The body of UCS_CPU_SET and UCS_CPU_CLR. Not part of the API. */
static inline void weft_cpu_set_assign(ucs_cpu_set_t* set, size_t cpu, int member) {
    if (cpu < UCS_CPU_SETSIZE) {
        ucs_cpu_mask_t* word = &set->ucs_bits[UCS_CPUELT(cpu)];
        *word = member ? *word | UCS_CPUMASK(cpu) : *word & ~UCS_CPUMASK(cpu);
    }
}

/** Empties a set. */
#define UCS_CPU_ZERO(set) ((void)memset((set)->ucs_bits, 0, sizeof(ucs_cpu_set_t)))

/** Adds or removes a CPU. A number out of range is ignored. */
#define UCS_CPU_SET(cpu, set) weft_cpu_set_assign((set), (size_t)(cpu), 1)
#define UCS_CPU_CLR(cpu, set) weft_cpu_set_assign((set), (size_t)(cpu), 0)

/** 1 if the CPU is in the set, otherwise 0. */
static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t* set) {
    return (size_t)cpu < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(cpu)] & UCS_CPUMASK(cpu));
}

/** The lowest CPU in the set; 0 for an empty set. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t* set) {
    size_t word = 0;
    while (set->ucs_bits[word] == 0) {
        if (++word == UCS_CPUELT(UCS_CPU_SETSIZE)) {
            return 0;
        }
    }
    return (int)(word * UCS_NCPUBITS) + __builtin_ctzl(set->ucs_bits[word]);
}

/** 1 if the set has no CPU in it, otherwise 0. */
static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t* set) {
    return !ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

#endif
