/*
 * Usage: broken_connection receive|send|get
 *
 * Rank 1 shuts its sockets down while rank 0's operation needs it. Rank 0 prints whether it was
 * told, or went on as if the operation had worked.
 */

#include <mpi.h>

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SIZE = 32 << 20 };

/* Weft's are those on its ports, which the launcher's are not. */
static void break_connections(void) {
    const int first_port = atoi(getenv("WEFT_TCP_PORT_RANGE"));
    for (int fd = 3; fd < 256; ++fd) {
        struct sockaddr_in6 ends[2] = {0};
        socklen_t sizes[2] = {sizeof ends[0], sizeof ends[1]};
        if (getpeername(fd, (struct sockaddr*)&ends[0], &sizes[0]) != 0 ||
            getsockname(fd, (struct sockaddr*)&ends[1], &sizes[1]) != 0 ||
            ends[0].sin6_family == AF_UNIX)
            continue;
        for (int i = 0; i < 2; ++i)
            if ((unsigned)(ntohs(ends[i].sin6_port) - first_port) < 10)
                shutdown(fd, SHUT_RDWR);
    }
}

int main(int argc, char** argv) {
    static char data[SIZE];
    int rank = 0;
    MPI_Request request;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    const char* what = argv[1];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(what, "get") == 0) {
        MPI_Win_create(data, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 1) {
        if (strcmp(what, "receive") == 0)
            MPI_Isend(data, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        usleep(300000);
        break_connections();
        pause();
    }
    int error = strcmp(what, "receive") == 0
                    ? MPI_Irecv(data, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request)
                : strcmp(what, "send") == 0
                    ? MPI_Isend(data, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request)
                    : MPI_Rget(data, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window, &request);
    if (error == MPI_SUCCESS)
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    puts(error == MPI_SUCCESS ? "went on" : "was told");
    fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 1);
}
