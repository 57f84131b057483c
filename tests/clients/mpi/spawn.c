/* The job spawns a copy of itself, and each rank swaps messages with its double. Then both jobs
 * reduce together. */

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

/* The second communicator has ranks of both jobs, no two of which have the same number in theirs.
 */
static void reduce_together(MPI_Comm others, bool spawned) {
    MPI_Comm both;
    MPI_Comm crossed;
    MPI_Intercomm_merge(others, spawned, &both);
    MPI_Comm_split(both, (rank + spawned) % 2, 0, &crossed);
    int count = 1;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, both);
    CHECK(count == 2 * ranks);
    count = spawned;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, crossed);
    CHECK(count == ranks / 2);
    MPI_Comm_free(&crossed);
    MPI_Comm_free(&both);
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
    reduce_together(others, spawned);
    MPI_Comm_disconnect(&others);
    return spawned ? MPI_Finalize() : test_end();
}
