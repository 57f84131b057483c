/* A context: a UCP worker, the engine, and the addresses of all its processes. */
#include "objects.h"

#include <stdlib.h>
#include <string.h>

static ucs_status_t start_worker(struct ucc_context* context, size_t processes_on_host) {
    /* The settings that the client has for its own worker hold for this one too. */
    static const char* const prefixes[] = {[OPEN_MPI] = "MPI", [OPENSHMEM] = "OSHMEM"};
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES |
                                               UCP_PARAM_FIELD_ESTIMATED_NUM_PPN |
                                               UCP_PARAM_FIELD_NAME,
                                 .features = UCP_FEATURE_TAG,
                                 .estimated_num_ppn = processes_on_host,
                                 .name = "ucc"};
    const ucp_worker_params_t serialized = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                            .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_config_t* config = NULL;
    ucs_status_t status = ucp_config_read(prefixes[context->lib.client], NULL, &config);
    if (status == UCS_OK)
        status = weft_engine_create(config, processes_on_host, &context->engine);
    if (status == UCS_OK)
        status = ucp_init(&params, config, &context->ucp);
    ucp_config_release(config);
    return status == UCS_OK ? ucp_worker_create(context->ucp, &serialized, &context->worker)
                            : status;
}

static ucc_status_t allgather(const ucc_oob_coll_t* oob, void* own, void* all, size_t size) {
    void* request = NULL;
    ucc_status_t status = oob->allgather(own, all, size, oob->coll_info, &request);
    if (status < 0)
        return status;
    while ((status = oob->req_test(request)) == UCC_INPROGRESS) {
    }
    oob->req_free(request);
    return status;
}

/* Gives the largest of all processes' numbers, or zero if any of them is zero. */
static uint64_t largest_unless_zero(const ucc_oob_coll_t* oob, uint64_t own, uint64_t* all) {
    if (allgather(oob, &own, all, sizeof own) != UCC_OK)
        return 0;
    for (uint32_t i = 0; i < oob->n_oob_eps; ++i)
        own = own == 0 || all[i] == 0 ? 0 : own > all[i] ? own : all[i];
    return own;
}

/* A worker goes on without a transport that it can't open, as for want of a port. The ranks of a
 * host are usually neighbours or evenly spread, so one of these two is on another host if any is.
 */
static bool reaches_others(struct ucc_context* context) {
    return endpoint_to(context, (context->self + 1) % context->size) != NULL &&
           endpoint_to(context, (context->self + context->size / 2) % context->size) != NULL;
}

/* Every process makes the same calls of `oob`, whether or not it has a worker. */
static ucc_status_t exchange_addresses(struct ucc_context* context, const ucc_oob_coll_t* oob,
                                       uint64_t* numbers) {
    ucp_address_t* address = NULL;
    size_t size = 0;
    if (context->worker != NULL &&
        ucp_worker_get_address(context->worker, &address, &size) != UCS_OK)
        size = 0;
    context->address_size = largest_unless_zero(oob, size, numbers);
    ucc_status_t status = UCC_ERR_NO_RESOURCE;
    if (context->address_size != 0) {
        /* The last entry is this process's own, padded. */
        context->addresses = calloc(context->size + 1, context->address_size);
        status = UCC_ERR_NO_MEMORY;
    }
    if (context->addresses != NULL) {
        char* own = context->addresses + context->size * context->address_size;
        status =
            allgather(oob, memcpy(own, address, size), context->addresses, context->address_size);
    }
    if (size != 0)
        ucp_worker_release_address(context->worker, address);
    if (status == UCC_OK && largest_unless_zero(oob, reaches_others(context), numbers) == 0)
        status = UCC_ERR_NO_RESOURCE;
    return status;
}

ucc_status_t ucc_context_create(ucc_lib_h lib, const ucc_context_params_t* params,
                                ucc_context_config_h config, ucc_context_h* context_p) {
    const ucc_oob_coll_t* oob = &params->oob;
    if ((params->mask & UCC_CONTEXT_PARAM_FIELD_OOB) == 0 || oob->oob_ep >= oob->n_oob_eps)
        return refuse(UCC_ERR_NOT_SUPPORTED, __func__,
                      "set UCC_CONTEXT_PARAM_FIELD_OOB, with an allgather over all processes");
    struct ucc_context* context = malloc(sizeof *context);
    if (context == NULL)
        return UCC_ERR_NO_MEMORY;
    *context = (struct ucc_context){.lib = *lib,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .references = 1,
                                    .self = oob->oob_ep,
                                    .size = oob->n_oob_eps,
                                    .peers = calloc(oob->n_oob_eps, sizeof(Peer))};
    uint64_t* numbers = calloc(context->size, sizeof *numbers);
    ucc_status_t status = UCC_ERR_NO_MEMORY;
    if (numbers != NULL && context->peers != NULL) {
        start_worker(context, config != NULL ? config->processes_on_host : 0);
        status = exchange_addresses(context, oob, numbers);
    }
    free(numbers);
    if (status != UCC_OK)
        ucc_context_destroy(context);
    *context_p = status == UCC_OK ? context : NULL;
    return status;
}

static void note_failure(void* peer, ucp_ep_h endpoint, ucs_status_t status) {
    (void)endpoint;
    ((Peer*)peer)->status = status;
}

/* Without UCP_ERR_HANDLING_MODE_PEER, no transport takes a stopped process for a dead one. */
ucp_ep_h endpoint_to(struct ucc_context* context, uint32_t process) {
    Peer* peer = &context->peers[process];
    if (peer->endpoint == NULL && peer->status == UCS_OK) {
        const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address = (ucp_address_t*)(context->addresses + process * context->address_size),
            .err_handler = {note_failure, peer}};
        peer->status = ucp_ep_create(context->worker, &params, &peer->endpoint);
    }
    return peer->status == UCS_OK ? peer->endpoint : NULL;
}

ucc_status_t ucc_context_get_attr(ucc_context_h context, ucc_context_attr_t* attributes) {
    if ((attributes->mask & UCC_CONTEXT_ATTR_FIELD_TYPE) != 0)
        attributes->type = UCC_CONTEXT_SHARED;
    if ((attributes->mask & UCC_CONTEXT_ATTR_FIELD_SYNC_TYPE) != 0)
        attributes->sync_type = UCC_NO_SYNC_COLLECTIVES;
    if ((attributes->mask & UCC_CONTEXT_ATTR_FIELD_CTX_ADDR) != 0)
        attributes->ctx_addr = context->addresses + context->self * context->address_size;
    if ((attributes->mask & UCC_CONTEXT_ATTR_FIELD_CTX_ADDR_LEN) != 0)
        attributes->ctx_addr_len = context->address_size;
    /* Weft needs none, but OpenSHMEM allocates this much and can't allocate nothing. */
    if ((attributes->mask & UCC_CONTEXT_ATTR_FIELD_WORK_BUFFER_SIZE) != 0)
        attributes->global_work_buffer_size = sizeof(uint64_t);
    return UCC_OK;
}

void release_context(struct ucc_context* context) {
    lock_context(context);
    const bool is_last = --context->references == 0;
    unlock_context(context);
    if (!is_last)
        return;
    free(context->addresses);
    free(context->peers);
    free(context);
}

ucc_status_t ucc_context_destroy(ucc_context_h context) {
    if (context->worker != NULL)
        ucp_worker_destroy(context->worker);
    context->worker = NULL;
    context->active = NULL;
    ucp_cleanup(context->ucp);
    weft_engine_destroy(context->engine);
    release_context(context);
    return UCC_OK;
}
