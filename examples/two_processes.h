/* What the UCP examples share: a parent and a child, with a socket pair in place of a launcher. */

#pragma once

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const ucp_request_param_t defaults;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h peer;
static int side_channel;
static pid_t child;

static inline void check(ucs_status_t status) {
    if (status != UCS_OK) {
        fprintf(stderr, "failed: %s\n", ucs_status_string(status));
        exit(1);
    }
}

/* A call returns NULL if it is done, an error, or a request to wait for. */
static inline void finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status);
}

static inline void exchange(const void* mine, size_t size, void* theirs, size_t capacity) {
    if (send(side_channel, mine, size, 0) < 0 || recv(side_channel, theirs, capacity, 0) <= 0)
        check(UCS_ERR_IO_ERROR);
}

static inline void connect_to_peer(void) {
    static char theirs[4096];
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(worker, &attr));
    exchange(attr.address, attr.address_length, theirs, sizeof theirs);
    ucp_worker_release_address(worker, attr.address);

    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (const ucp_address_t*)theirs};
    check(ucp_ep_create(worker, &params, &peer));
}

/* Returns twice: 0 in the parent and 1 in the child, each with an endpoint to the other. */
static inline int start(uint64_t features) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0 || (child = fork()) < 0)
        check(UCS_ERR_IO_ERROR);
    side_channel = sockets[child == 0];
    close(sockets[child != 0]);

    const ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    check(ucp_init(&wanted, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    connect_to_peer();
    return child == 0;
}

/* Gives the exit status. */
static inline int stop(void) {
    finish(ucp_ep_close_nbx(peer, &defaults));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    int status = 0;
    return child != 0 && (waitpid(child, &status, 0) != child || status != 0);
}
