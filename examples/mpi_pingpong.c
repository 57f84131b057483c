/*
 * Ranks 0 and 1 bounce messages of growing size, and rank 0 prints the time that one takes.
 *
 * This is plain MPI, and knows nothing of Weft. To see the path that each size takes:
 *
 *     mpicc.openmpi -O2 mpi_pingpong.c -o mpi_pingpong
 *     WEFT_PROTO_INFO=y weft_run mpirun.openmpi -n 2 ./mpi_pingpong
 */

#include <mpi.h>

#include <stdio.h>
#include <string.h>

enum { SMALLEST = 8, LARGEST = 16 << 20, TAG = 0 };

static char sent[LARGEST];
static char received[LARGEST];

static void round_trips(int rank, int bytes, int count) {
    for (int i = 0; i < count; ++i) {
        if (rank == 0) {
            MPI_Send(sent, bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
            MPI_Recv(received, bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(received, bytes, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(received, bytes, MPI_BYTE, 0, TAG, MPI_COMM_WORLD);
        }
    }
}

static void measure(int rank, int bytes) {
    for (int i = 0; i < bytes; ++i)
        sent[i] = (char)((i + bytes) % 251);

    const int count = bytes <= 64 << 10 ? 1000 : 20;
    round_trips(rank, bytes, count / 10); /* connects, and touches the pages */
    const double start = MPI_Wtime();
    round_trips(rank, bytes, count);
    const double one_way = (MPI_Wtime() - start) / (2.0 * count);

    if (memcmp(sent, received, bytes) != 0) {
        fprintf(stderr, "rank %d: a message of %d bytes was damaged\n", rank, bytes);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("%10d %14.2f %10.0f\n", bytes, one_way * 1e6, bytes / one_way / 1e6);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2) {
        fprintf(stderr, "this example needs two ranks: mpirun -n 2 %s\n", argv[0]);
        MPI_Finalize();
        return 1;
    }

    if (rank == 0)
        printf("%10s %14s %10s\n", "bytes", "one way (us)", "MB/s");
    if (rank < 2) {
        for (int bytes = SMALLEST; bytes <= LARGEST; bytes *= 8)
            measure(rank, bytes);
    }
    MPI_Finalize();
    return 0;
}
