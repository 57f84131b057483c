/*
 * Strided datatypes: two processes each hold a slab of a grid, side by side in x, and fill their
 * ghost cells from the other's outermost cells. Neither packs anything itself.
 *
 *     cc -I$PREFIX/include/weft halo.c -o halo -L$(weft_run --libdir) -lucp -lucs
 *     weft_run ./halo
 */

#include "two_processes.h"

#include <weft/datatype.h>

enum { NX = 32, NY = 24, NZ = 16 };

/* With one layer of ghost cells all round. */
static double grid[NZ + 2][NY + 2][NX + 2];

static double value_at(int x, int y, int z) {
    return x + 100.0 * y + 10000.0 * z;
}

int main(void) {
    const int rank = start(UCP_FEATURE_TAG);
    for (int z = 1; z <= NZ; ++z)
        for (int y = 1; y <= NY; ++y)
            for (int x = 1; x <= NX; ++x)
                grid[z][y][x] = value_at(rank * NX + x, y, z);

    /* A face is one double from each of NY rows, in each of NZ planes. */
    const weft_dt_level_t levels[] = {{NY, sizeof grid[0][0]}, {NZ, sizeof grid[0]}};
    ucp_request_param_t face = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE};
    check(weft_dt_create_strided(sizeof(double), levels, 2, &face.datatype));

    const int edge = rank == 0 ? NX : 1;
    const int ghost = rank == 0 ? NX + 1 : 0;
    void* receive = ucp_tag_recv_nbx(worker, &grid[1][1][ghost], 1, 0, 0, &face);
    finish(ucp_tag_send_nbx(peer, &grid[1][1][edge], 1, 0, &face));
    finish(receive);
    ucp_dt_destroy(face.datatype);

    int right = 0;
    for (int z = 1; z <= NZ; ++z)
        for (int y = 1; y <= NY; ++y)
            right += grid[z][y][ghost] == value_at(rank * NX + ghost, y, z);
    printf("rank %d has %d of %d ghost cells right\n", rank, right, NY * NZ);
    return stop();
}
