/*
 * OpenSHMEM: every PE draws tickets from one counter, and PE 0 collects who got which.
 *
 *     oshcc shmem_counter.c -o shmem_counter
 *     weft_run oshrun -n 4 ./shmem_counter
 */

#include <shmem.h>

#include <stdio.h>

enum { TICKETS = 1000 };

int main(void) {
    shmem_init();
    const int me = shmem_my_pe();
    long* next = shmem_calloc(1, sizeof *next);
    int* holder = shmem_calloc(TICKETS, sizeof *holder);
    shmem_barrier_all(); /* every PE has zeroed its copy */

    for (long ticket; (ticket = shmem_long_atomic_fetch_inc(next, 0)) < TICKETS;)
        shmem_int_p(&holder[ticket], me + 1, 0);
    shmem_barrier_all();

    int held = 0;
    for (int ticket = 0; ticket < TICKETS; ++ticket)
        held += holder[ticket] != 0;
    if (me == 0)
        printf("%d PEs hold %d of %d tickets\n", shmem_n_pes(), held, TICKETS);

    shmem_free(holder);
    shmem_free(next);
    shmem_finalize();
    return me == 0 && held != TICKETS;
}
