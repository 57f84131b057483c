/* Two processes on two CPUs, each with an endpoint to the other. */

#pragma once

#include <ucp/api/ucp.h>

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const ucp_request_param_t defaults;
static ucp_worker_h worker;

static inline void check(int condition, const char* what) {
    if (!condition) {
        fprintf(stderr, "%s: failed to %s\n", program_invocation_short_name, what);
        exit(1);
    }
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status == UCS_OK, "pass a message");
}

static inline void pin_to_nth_cpu(int n) {
    cpu_set_t allowed;
    check(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2,
          "find two CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (CPU_ISSET(cpu, &allowed) && n-- != 0)
            CPU_CLR(cpu, &allowed);
    check(sched_setaffinity(0, sizeof allowed, &allowed) == 0, "pin the process");
}

static inline ucp_ep_h connect_through(int side_channel) {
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

/* Returns in both processes. `child` is zero in the second. */
static inline ucp_ep_h start_pair(pid_t* child) {
    int pair[2];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0, "make a socket pair");
    *child = fork();
    check(*child >= 0, "fork");
    pin_to_nth_cpu(*child == 0);
    return connect_through(pair[*child == 0]);
}

/* The first process's exit status. */
static inline int await_child(pid_t child) {
    int status = 1;
    return waitpid(child, &status, 0) != child || status != 0;
}
