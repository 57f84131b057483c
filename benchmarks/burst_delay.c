/*
 * How late the last message of a burst arrives when its sender goes off to compute.
 *
 * Two processes, each pinned to a CPU. The sender posts a burst of 8-byte messages and then spins
 * for 5 ms without calling the library, so any thread of the library's must preempt it. The delay
 * runs from the posting of the last message to its receipt.
 *
 *     WEFT_TLS=tcp burst_delay [MESSAGES_PER_BURST [BURSTS]]
 */

#include <ucp/api/ucp.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const ucp_request_param_t defaults;
static ucp_worker_h worker;

static void check(int condition, const char* what) {
    if (!condition) {
        fprintf(stderr, "burst_delay: failed to %s\n", what);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status == UCS_OK, "pass a message");
}

static void pin_to_nth_cpu(int n) {
    cpu_set_t allowed;
    check(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2,
          "find two CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (CPU_ISSET(cpu, &allowed) && n-- != 0)
            CPU_CLR(cpu, &allowed);
    check(sched_setaffinity(0, sizeof allowed, &allowed) == 0, "pin the process");
}

static ucp_ep_h connect_through(int side_channel) {
    static char theirs[4096];
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                       .address = (const ucp_address_t*)theirs};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_context_h context;
    ucp_ep_h ep = NULL;
    check(ucp_init(&params, NULL, &context) == UCS_OK &&
              ucp_worker_create(context, &worker_params, &worker) == UCS_OK &&
              ucp_worker_query(worker, &attr) == UCS_OK &&
              send(side_channel, attr.address, attr.address_length, 0) > 0 &&
              recv(side_channel, theirs, sizeof theirs, 0) > 0 &&
              ucp_ep_create(worker, &ep_params, &ep) == UCS_OK,
          "connect");
    return ep;
}

static void send_bursts(ucp_ep_h ep, long size, long bursts) {
    double* stamps = calloc(size, sizeof *stamps);
    void** requests = calloc(size, sizeof *requests);
    check(stamps && requests, "allocate");
    for (long burst = 0; burst < bursts; ++burst) {
        finish(ucp_tag_recv_nbx(worker, NULL, 0, 0, 0, &defaults));
        for (long i = 0; i < size; ++i) {
            stamps[i] = now();
            requests[i] = ucp_tag_send_nbx(ep, &stamps[i], sizeof *stamps, 0, &defaults);
        }
        while (now() < stamps[size - 1] + 5e-3) {
        }
        for (long i = 0; i < size; ++i)
            finish(requests[i]);
    }
    free(requests);
    free(stamps);
}

static int by_value(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void time_bursts(ucp_ep_h ep, long size, long bursts) {
    double* delays = calloc(bursts, sizeof *delays);
    check(delays != NULL, "allocate");
    for (long burst = 0; burst < bursts; ++burst) {
        double stamp = 0;
        finish(ucp_tag_send_nbx(ep, NULL, 0, 0, &defaults));
        for (long i = 0; i < size; ++i)
            finish(ucp_tag_recv_nbx(worker, &stamp, sizeof stamp, 0, 0, &defaults));
        delays[burst] = (now() - stamp) * 1e6;
    }
    qsort(delays, bursts, sizeof *delays, by_value);
    printf("the last of %ld messages: median %.0f us, 99th percentile %.0f us, worst %.0f us\n",
           size, delays[bursts / 2], delays[bursts * 99 / 100], delays[bursts - 1]);
    free(delays);
}

int main(int argc, char** argv) {
    const long size = argc > 1 ? strtol(argv[1], NULL, 10) : 64;
    const long bursts = argc > 2 ? strtol(argv[2], NULL, 10) : 1000;
    check(size > 0 && bursts > 0, "read the arguments: give two positive numbers");
    int pair[2];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0, "make a socket pair");
    const pid_t child = fork();
    check(child >= 0, "fork");
    pin_to_nth_cpu(child == 0);
    ucp_ep_h ep = connect_through(pair[child == 0]);
    if (child == 0) {
        send_bursts(ep, size, bursts);
        return 0;
    }
    time_bursts(ep, size, bursts);
    int status = 1;
    return waitpid(child, &status, 0) != child || status != 0;
}
