/*
 * PE 0 spins, on plain loads and then on atomics of its own, until the others' atomics and puts
 * have reached its static data and its heap. Neither loop calls progress.
 */

#include <shmem.h>

enum { ADDITIONS = 100 };

static long in_image[2];

static void await_peers(long* words, int by_atomics) {
    const int me = shmem_my_pe();
    const long total = ADDITIONS * (long)(shmem_n_pes() - 1);
    words[0] = words[1] = 0;
    shmem_barrier_all();
    if (me == 0) {
        volatile long* seen = words;
        while ((by_atomics ? shmem_long_atomic_fetch(words, 0) : seen[0]) != total || !seen[1]) {
        }
    } else {
        for (int i = 0; i < ADDITIONS; ++i)
            shmem_long_atomic_fetch_add(words, 1, 0);
        shmem_long_p(&words[1], me, 0);
    }
    shmem_barrier_all();
}

int main(void) {
    shmem_init();
    long* on_heap = shmem_malloc(sizeof in_image);
    for (int by_atomics = 0; by_atomics <= 1; ++by_atomics) {
        await_peers(in_image, by_atomics);
        await_peers(on_heap, by_atomics);
    }
    shmem_finalize();
    return 0;
}
