/*
 * The halo exchange with MPI_Type_vector.
 *
 *     mpirun -n 2 halo_mpi [PATTERN_OF_CASES]
 */

#include "halo_cases.h"

#include <mpi.h>

static int rank;
static MPI_Datatype vector = MPI_DATATYPE_NULL;

static void prepare(const struct face* face) {
    if (vector != MPI_DATATYPE_NULL)
        MPI_Type_free(&vector);
    MPI_Type_vector((int)face->blocks, (int)face->block, (int)face->stride, MPI_DOUBLE, &vector);
    MPI_Type_commit(&vector);
}

static void exchange(double* out, double* in) {
    MPI_Sendrecv(out, 1, vector, !rank, 0, in, 1, vector, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static int agree(int value) {
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return value;
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (run_cases(rank, argv[1]))
        MPI_Abort(MPI_COMM_WORLD, 1);
    return MPI_Finalize();
}
