/* Every rank sends every other a short, a medium and a long message. It is for jobs of many ranks.
 */

#include "harness.h"

#include <stdlib.h>

static void exchange(size_t size, int serial) {
    uint8_t* out = message_new(size, serial);
    uint8_t* in = buffer_new(size * (size_t)ranks);
    MPI_Request* requests = calloc(2 * (size_t)ranks, sizeof(MPI_Request));
    CHECK(requests != NULL);
    for (int step = 0; step < ranks; ++step) {
        const int peer = (rank + step) % ranks;
        MPI_Isend(out, (int)size, MPI_BYTE, peer, serial, MPI_COMM_WORLD, &requests[2 * step]);
        MPI_Irecv(in + size * (size_t)peer, (int)size, MPI_BYTE, peer, serial, MPI_COMM_WORLD,
                  &requests[2 * step + 1]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < ranks; ++peer)
        check_message(in + size * (size_t)peer, size, peer, serial);
    free(requests);
    buffer_free(in, size * (size_t)ranks);
    message_free(out, size, serial);
}

static void collective_exchange(void) {
    int* numbers = calloc(2 * (size_t)ranks, sizeof *numbers);
    CHECK(numbers != NULL);
    for (int peer = 0; peer < ranks; ++peer)
        numbers[peer] = rank * ranks + peer;
    MPI_Alltoall(numbers, 1, MPI_INT, numbers + ranks, 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; ++peer)
        CHECK(numbers[ranks + peer] == peer * ranks + rank);
    free(numbers);
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    exchange(8, 1);
    exchange(KIB, 2);
    exchange(64 * KIB, 3);
    collective_exchange();
    return test_end();
}
