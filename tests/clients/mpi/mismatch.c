/*
 * A job that hangs. Rank 0 sends tag 17 and a long message with tag 18, and rank 1 asks for tag 71
 * and for any message on another communicator. Each rank first writes its process id to rank.RANK.
 */

#include <mpi.h>

#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
    static char data[4 << 20];
    int rank = 0;
    MPI_Comm other;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    FILE* file = fopen(rank == 0 ? "rank.0" : "rank.1", "w");
    if (file == NULL || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    if (rank == 0) {
        MPI_Send(data, 100, MPI_BYTE, 1, 17, MPI_COMM_WORLD);
        MPI_Send(data, sizeof data, MPI_BYTE, 1, 18, MPI_COMM_WORLD);
    } else {
        MPI_Irecv(data + 100, 5, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, other, &request);
        MPI_Recv(data, 100, MPI_BYTE, 0, 71, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
