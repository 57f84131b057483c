/*
 * Usage: yama_rank [fork]
 *
 * One of two processes with a worker, which meet in the current folder. Each leaves `pid.PID`, then
 * `open.PID` or `closed.PID` for whether it may access the other's memory, and waits for `done`.
 */
#include <ucp/api/ucp.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void leave_note(const char* what) {
    char name[32];
    snprintf(name, sizeof name, "%s.%d", what, getpid());
    close(creat(name, 0600));
}

static int await_peer(void) {
    for (int peer = 0;; usleep(10000)) {
        glob_t notes;
        if (glob("pid.*", 0, NULL, &notes) != 0)
            continue;
        for (size_t i = 0; i < notes.gl_pathc; ++i) {
            const int pid = atoi(notes.gl_pathv[i] + sizeof "pid");
            peer = pid != getpid() ? pid : peer;
        }
        globfree(&notes);
        if (peer != 0)
            return peer;
    }
}

static void meet(void) {
    leave_note("pid");
    char memory[32];
    snprintf(memory, sizeof memory, "/proc/%d/mem", await_peer());
    /* Yama judges this as it does process_vm_readv. */
    leave_note(open(memory, O_RDONLY) >= 0 ? "open" : "closed");
    while (access("done", F_OK) != 0)
        usleep(10000);
}

int main(int argc, char** argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    meet();
    return MPI_Finalize();
#else
    (void)argv;
    if (argc > 1 && fork() < 0)
        return 1;
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    ucp_context_h context;
    ucp_worker_h worker;
    if (ucp_init(&params, NULL, &context) != UCS_OK ||
        ucp_worker_create(context, &worker_params, &worker) != UCS_OK)
        return 1;
    meet();
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    wait(NULL);
    return 0;
#endif
}
