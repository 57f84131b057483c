/* The same in OpenSHMEM 1.4, which spells the first as put, fence and put: oshrun -n 2 ... */

#include "team_cases.h"

#include <shmem.h>

static int other;
static char source[LARGEST_PUT];
static char* target;
static long* flag;

static void put_and_signal(size_t size, uint64_t value) {
    shmem_putmem(target, source, size, other);
    shmem_fence();
    shmem_long_p(flag, (long)value, other);
}

static void await_signal(uint64_t value) {
    shmem_long_wait_until(flag, SHMEM_CMP_GE, (long)value);
}

static void barrier(void) {
    shmem_barrier_all();
}

int main(void) {
    shmem_init();
    flag = shmem_align(4096, LARGEST_PUT + 128);
    *flag = 0;
    target = (char*)flag + 128;
    other = 1 - shmem_my_pe();
    run_cases(shmem_my_pe());
    shmem_finalize();
    return 0;
}
