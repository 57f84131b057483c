/*
 * A program with MPI windows works under weft_run. Open MPI's own components serve the windows,
 * so only the messages between the epochs count as Weft's traffic.
 */

#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE = 96 * KIB };

typedef struct {
    int64_t counter;
    uint8_t data[SIZE];
} Exposed;

static int serial;

/* `at_right` and `at_first` are the displacements of those two ranks' Exposed. */
static void use_window(MPI_Win window, Exposed* mine, MPI_Aint at_right, MPI_Aint at_first) {
    const MPI_Aint data_at_right = at_right + (MPI_Aint)offsetof(Exposed, data);
    uint8_t* out = message_new(SIZE, ++serial);
    uint8_t* in = buffer_new(SIZE);
    memset(mine, 0, sizeof *mine);

    MPI_Win_fence(0, window);
    MPI_Put(out, SIZE, MPI_BYTE, right, data_at_right, SIZE, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check_pattern(mine->data, SIZE, left, serial);

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window);
    MPI_Get(in, SIZE, MPI_BYTE, right, data_at_right, SIZE, MPI_BYTE, window);
    MPI_Win_unlock(right, window);
    check_pattern(in, SIZE, rank, serial);

    const int64_t one = 1;
    int64_t before;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 0, at_first, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    MPI_Allreduce(MPI_IN_PLACE, &before, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(before == ranks * (ranks - 1) / 2);

    MPI_Sendrecv(out, SIZE, MPI_BYTE, right, 0, in, SIZE, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_message(in, SIZE, left, serial);
    buffer_free(in, SIZE);
    message_free(out, SIZE, serial);
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    MPI_Win window;
    Exposed* mine;

    describe("MPI_Win_allocate");
    MPI_Win_allocate(sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &window);
    use_window(window, mine, 0, 0);
    MPI_Win_free(&window);

    describe("MPI_Win_allocate_shared");
    MPI_Win_allocate_shared(sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &window);
    use_window(window, mine, 0, 0);
    MPI_Win_free(&window);

    describe("MPI_Win_create");
    mine = malloc(sizeof *mine);
    CHECK(mine != NULL);
    MPI_Win_create(mine, sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, mine, 0, 0);
    MPI_Win_free(&window);

    describe("MPI_Win_create_dynamic");
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, mine, sizeof *mine);
    MPI_Aint address, addresses[ranks];
    MPI_Get_address(mine, &address);
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    use_window(window, mine, addresses[right], addresses[0]);
    MPI_Win_detach(window, mine);
    MPI_Win_free(&window);
    free(mine);
    return test_end();
}
