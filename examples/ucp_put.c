/*
 * Plain UCP: a parent puts a greeting into its child's memory, and then sends a tagged message to
 * say that it is there.
 *
 *     cc ucp_put.c -o ucp_put -lucp -lucs
 *     weft_run ./ucp_put
 */

#include "two_processes.h"

static ucp_rkey_h exchange_keys(ucp_mem_h memory) {
    static char theirs[1024];
    const ucp_memh_pack_params_t params = {0};
    void* mine;
    size_t size;
    check(ucp_memh_pack(memory, &params, &mine, &size));
    exchange(mine, size, theirs, sizeof theirs);
    ucp_memh_buffer_release(mine, &(ucp_memh_buffer_release_params_t){0});

    ucp_rkey_h key;
    check(ucp_ep_rkey_unpack(peer, theirs, &key));
    return key;
}

int main(void) {
    const int rank = start(UCP_FEATURE_TAG | UCP_FEATURE_RMA);

    /* After the fork, the mailbox has the same address in both processes. */
    static char mailbox[64];
    const ucp_mem_map_params_t mapping = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                        UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                          .address = mailbox,
                                          .length = sizeof mailbox};
    ucp_mem_h memory;
    check(ucp_mem_map(context, &mapping, &memory));
    ucp_rkey_h key = exchange_keys(memory);

    const ucp_tag_t delivered = 1;
    if (rank == 0) {
        const char greeting[] = "hello from the parent";
        finish(ucp_put_nbx(peer, greeting, sizeof greeting, (uintptr_t)mailbox, key, &defaults));
        finish(ucp_ep_flush_nbx(peer, &defaults));
        finish(ucp_tag_send_nbx(peer, NULL, 0, delivered, &defaults));
    } else {
        finish(ucp_tag_recv_nbx(worker, NULL, 0, delivered, ~(ucp_tag_t)0, &defaults));
        printf("the child's mailbox says: %s\n", mailbox);
    }

    ucp_rkey_destroy(key);
    check(ucp_mem_unmap(context, memory));
    return stop();
}
