/*
 * The memory of many processes that have each sent every other 1 KiB: the sum of their proportional
 * set sizes. With a limit, the status says whether it is under that.
 *
 *     footprint PROCESSES [LIMIT_IN_MIB]
 */

#include "pair.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { MOST_PROCESSES = 1024, SIZE = 1024 };

/* In place of a launcher. */
static struct {
    atomic_int arrivals;
    atomic_long kib;
    char addresses[MOST_PROCESSES][4096];
} * board;
static int processes;

static void poll_worker(void) {
    if (ucp_worker_progress(worker) == 0)
        sched_yield();
}

static void barrier(void) {
    static int rounds;
    ++board->arrivals;
    for (++rounds; board->arrivals < rounds * processes;)
        poll_worker();
}

static long own_kib(void) {
    FILE* file = fopen("/proc/self/smaps_rollup", "r");
    char line[200];
    while (file != NULL && fgets(line, sizeof line, file) != NULL)
        if (strncmp(line, "Pss:", 4) == 0)
            return strtol(line + 4, NULL, 10);
    check(0, "read /proc/self/smaps_rollup");
    return 0;
}

static void run_rank(int rank) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_context_h context = NULL;
    check(ucp_init(&params, NULL, &context) == UCS_OK &&
              ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK &&
              ucp_worker_query(worker, &attr) == UCS_OK &&
              attr.address_length <= sizeof board->addresses[rank],
          "make a worker");
    memcpy(board->addresses[rank], attr.address, attr.address_length);
    barrier();

    static char out[SIZE], in[SIZE];
    static ucs_status_ptr_t sends[MOST_PROCESSES];
    memset(out, rank, SIZE);
    for (int step = 1; step < processes; ++step) {
        const ucp_ep_params_t to = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            .address = (const ucp_address_t*)board->addresses[(rank + step) % processes]};
        ucp_ep_h ep = NULL;
        check(ucp_ep_create(worker, &to, &ep) == UCS_OK, "connect");
        sends[step] = ucp_tag_send_nbx(ep, out, SIZE, (ucp_tag_t)rank, &defaults);
    }
    for (int step = 1; step < processes; ++step) {
        const int peer = (rank + processes - step) % processes;
        ucs_status_ptr_t receive =
            ucp_tag_recv_nbx(worker, in, SIZE, (ucp_tag_t)peer, ~0UL, &defaults);
        while (UCS_PTR_IS_PTR(receive) && ucp_request_check_status(receive) == UCS_INPROGRESS)
            poll_worker();
        finish(receive);
        check(in[0] == (char)peer && in[SIZE - 1] == (char)peer, "receive the right bytes");
    }
    barrier();
    for (int step = 1; step < processes; ++step)
        finish(sends[step]);
    board->kib += own_kib();
    barrier();
}

int main(int argc, char** argv) {
    /* Each rank is started afresh, so that they share no more than the ranks of a job do. */
    const int is_rank = argc == 5 && strcmp(argv[1], "--rank") == 0;
    processes = argc > 1 ? atoi(argv[is_rank ? 3 : 1]) : 0;
    check(processes >= 2 && processes <= MOST_PROCESSES,
          "read a number of processes, from 2 to 1024");
    const int file = is_rank ? atoi(argv[4]) : memfd_create("board", 0);
    check(ftruncate(file, sizeof *board) == 0, "make the board");
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    check(board != MAP_FAILED, "map the board");
    if (is_rank) {
        run_rank(atoi(argv[2]));
        _exit(0);
    }

    for (int rank = 0; rank < processes; ++rank) {
        char number[16], descriptor[16];
        snprintf(number, sizeof number, "%d", rank);
        snprintf(descriptor, sizeof descriptor, "%d", file);
        const pid_t child = fork();
        check(child >= 0, "fork");
        if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            execl("/proc/self/exe", argv[0], "--rank", number, argv[1], descriptor, NULL);
        check(child != 0, "start a rank");
    }
    for (int status = 0; wait(&status) > 0;)
        check(status == 0, "run a rank");
    const double mib = (double)board->kib / 1024;
    printf("%d processes hold %.1f MiB\n", processes, mib);
    return argc > 2 && mib >= strtod(argv[2], NULL);
}
