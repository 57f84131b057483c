/*
 * Plain UCP: a parent puts a greeting into its child's memory, and then sends a tagged message to
 * say that it is there. A socket pair stands in for a launcher.
 *
 *     cc ucp_put.c -o ucp_put -lucp -lucs
 *     weft_run ./ucp_put
 */

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const ucp_request_param_t defaults;
static ucp_worker_h worker;
static int side_channel;

static void check(ucs_status_t status) {
    if (status != UCS_OK) {
        fprintf(stderr, "ucp_put: %s\n", ucs_status_string(status));
        exit(1);
    }
}

/* A call returns NULL if it is done, an error, or a request to wait for. */
static void finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status);
}

static void exchange(const void* mine, size_t size, void* theirs, size_t capacity) {
    if (send(side_channel, mine, size, 0) < 0 || recv(side_channel, theirs, capacity, 0) <= 0)
        check(UCS_ERR_IO_ERROR);
}

static ucp_ep_h connect_to_peer(void) {
    static char theirs[4096];
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(worker, &attr));
    exchange(attr.address, attr.address_length, theirs, sizeof theirs);
    ucp_worker_release_address(worker, attr.address);

    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (const ucp_address_t*)theirs};
    ucp_ep_h ep;
    check(ucp_ep_create(worker, &params, &ep));
    return ep;
}

static ucp_rkey_h exchange_keys(ucp_ep_h ep, ucp_mem_h memory) {
    static char theirs[1024];
    const ucp_memh_pack_params_t params = {0};
    void* mine;
    size_t size;
    check(ucp_memh_pack(memory, &params, &mine, &size));
    exchange(mine, size, theirs, sizeof theirs);
    ucp_memh_buffer_release(mine, &(ucp_memh_buffer_release_params_t){0});

    ucp_rkey_h key;
    check(ucp_ep_rkey_unpack(ep, theirs, &key));
    return key;
}

int main(void) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0)
        check(UCS_ERR_IO_ERROR);
    const pid_t child = fork();
    side_channel = sockets[child == 0];
    close(sockets[child != 0]);

    const ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_context_h context;
    check(ucp_init(&wanted, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    ucp_ep_h ep = connect_to_peer();

    /* After the fork, the mailbox has the same address in both processes. */
    static char mailbox[64];
    const ucp_mem_map_params_t mapping = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                        UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                          .address = mailbox,
                                          .length = sizeof mailbox};
    ucp_mem_h memory;
    check(ucp_mem_map(context, &mapping, &memory));
    ucp_rkey_h key = exchange_keys(ep, memory);

    const ucp_tag_t delivered = 1;
    if (child != 0) {
        const char greeting[] = "hello from the parent";
        finish(ucp_put_nbx(ep, greeting, sizeof greeting, (uintptr_t)mailbox, key, &defaults));
        finish(ucp_ep_flush_nbx(ep, &defaults));
        finish(ucp_tag_send_nbx(ep, NULL, 0, delivered, &defaults));
    } else {
        finish(ucp_tag_recv_nbx(worker, NULL, 0, delivered, ~(ucp_tag_t)0, &defaults));
        printf("the child's mailbox says: %s\n", mailbox);
    }

    ucp_rkey_destroy(key);
    finish(ucp_ep_close_nbx(ep, &defaults));
    check(ucp_mem_unmap(context, memory));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);

    int status = 0;
    return child != 0 && (waitpid(child, &status, 0) != child || status != 0);
}
