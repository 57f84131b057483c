/* The job spawns a copy of itself, and each rank swaps messages with its double. */

#include "harness.h"

static void swap_with_double(MPI_Comm others) {
    const int sizes[] = {8, MIB};
    for (int i = 0; i < LENGTH(sizes); ++i) {
        uint8_t* out = message_new(sizes[i], i);
        uint8_t* in = buffer_new(sizes[i]);
        MPI_Sendrecv(out, sizes[i], MPI_BYTE, rank, i, in, sizes[i], MPI_BYTE, rank, i, others,
                     MPI_STATUS_IGNORE);
        check_pattern(in, sizes[i], rank, i);
        count_message(partner, 0); /* as one from another process */
        buffer_free(in, sizes[i]);
        message_free(out, sizes[i], i);
    }
}

int main(int argc, char** argv) {
    (void)argc;
    test_begin(MPI_THREAD_SINGLE);
    MPI_Comm others;
    MPI_Comm_get_parent(&others);
    const bool spawned = others != MPI_COMM_NULL;
    if (!spawned)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, ranks, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    swap_with_double(others);
    MPI_Comm_disconnect(&others);
    return spawned ? MPI_Finalize() : test_end();
}
