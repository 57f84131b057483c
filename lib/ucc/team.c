/* A team: its ranks' processes, and the communicator whose messages go through the context's
 * worker. */
#include "objects.h"

#include <weft/runtime.h>

#include <stdlib.h>

static const ucp_request_param_t no_options;

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* A message's tag names its sender. A notice of failure has the tag of the rank past the last. */
static ucp_tag_t tag_of(const struct ucc_team* team, uint32_t sender) {
    return team->key + sender;
}

static ucs_status_ptr_t send_tagged(struct ucc_team* team, uint32_t rank, const void* data,
                                    size_t size, ucp_tag_t tag) {
    ucp_ep_h endpoint = endpoint_to(team->context, team->processes[rank]);
    return endpoint != NULL ? ucp_tag_send_nbx(endpoint, data, size, tag, &no_options)
                            : UCS_STATUS_PTR(team->context->peers[team->processes[rank]].status);
}

static ucs_status_ptr_t post_send(void* handle, uint32_t rank, const void* data, size_t size) {
    struct ucc_team* team = handle;
    return send_tagged(team, rank, data, size, tag_of(team, team->rank));
}

static ucs_status_ptr_t post_receive(void* handle, uint32_t rank, void* data, size_t capacity) {
    struct ucc_team* team = handle;
    return ucp_tag_recv_nbx(team->context->worker, data, capacity, tag_of(team, rank), UINT64_MAX,
                            &no_options);
}

static ucs_status_t test_message(void* team, void* request) {
    (void)team;
    const ucs_status_t status = ucp_request_check_status(request);
    if (status != UCS_INPROGRESS)
        ucp_request_free(request);
    return status;
}

static void cancel_message(void* team, void* request) {
    (void)team;
    weft_request_abort(request);
}

static void poll_worker(void* team) {
    ucp_worker_progress(((struct ucc_team*)team)->context->worker);
}

/* Only an endpoint hears of a death, so it makes one. */
static ucs_status_t check_rank(void* handle, uint32_t rank) {
    struct ucc_team* team = handle;
    ucp_tag_recv_info_t info;
    if (ucp_tag_probe_nb(team->context->worker, tag_of(team, team->size), UINT64_MAX, 0, &info))
        return UCS_ERR_CONNECTION_RESET;
    ucp_ep_h endpoint = endpoint_to(team->context, team->processes[rank]);
    return endpoint != NULL ? weft_ep_check(endpoint)
                            : team->context->peers[team->processes[rank]].status;
}

static void revoke_team(void* handle, ucs_status_t status) {
    (void)status;
    struct ucc_team* team = handle;
    for (uint32_t rank = 0; rank < team->size; ++rank) {
        ucs_status_ptr_t sent = send_tagged(team, rank, NULL, 0, tag_of(team, team->size));
        if (UCS_PTR_IS_PTR(sent))
            ucp_request_free(sent);
    }
}

static const weft_messenger_t messenger = {post_send,   post_receive, test_message, cancel_message,
                                           poll_worker, check_rank,   revoke_team};

static uint64_t look_up(const ucc_ep_map_t* map, uint64_t rank) {
    switch (map->type) {
    case UCC_EP_MAP_FULL: return rank;
    case UCC_EP_MAP_STRIDED: return map->strided.start + rank * map->strided.stride;
    case UCC_EP_MAP_ARRAY:
        return map->array.elem_size == 4 ? ((const uint32_t*)map->array.map)[rank]
                                         : ((const uint64_t*)map->array.map)[rank];
    case UCC_EP_MAP_CB: return map->cb.cb(rank, map->cb.cb_ctx);
    }
    return UINT64_MAX;
}

/* Takes each rank's process from `map`, or else from the records. */
static void settle_ranks(struct ucc_team* team, const ucc_ep_map_t* map, uint64_t id) {
    team->state = team->mpi_comm != NULL ? TEAM_UNCHECKED : TEAM_READY;
    team->key = mix(team->size, id);
    for (uint32_t rank = 0; rank < team->size; ++rank) {
        const uint64_t process = map != NULL ? look_up(map, rank) : team->records[rank].process;
        if (process >= team->context->size)
            team->state = TEAM_UNUSABLE;
        team->processes[rank] = (uint32_t)process;
        team->key = mix(team->key, process);
    }
}

/* Open MPI names a process of another job by its rank there. It asks while the communicator is
 * still being built, so the first collective finds that out. */
bool is_usable(struct ucc_team* team) {
    if (team->state == TEAM_UNCHECKED)
        team->state = spans_jobs(team->mpi_comm, (uint64_t)team->size * team->context->size)
                          ? TEAM_UNUSABLE
                          : TEAM_READY;
    return team->state == TEAM_READY;
}

static ucc_status_t gather_records(struct ucc_team* team) {
    static atomic_uint_fast64_t teams_made;
    if ((team->records = calloc(team->size + 1, sizeof(TeamRecord))) == NULL)
        return UCC_ERR_NO_MEMORY;
    TeamRecord* own = &team->records[team->size];
    *own = (TeamRecord){team->context->self, ++teams_made << 32};
    const ucc_status_t status = team->oob.allgather(own, team->records, sizeof *own,
                                                    team->oob.coll_info, &team->oob_request);
    return status < 0 ? status : UCC_OK;
}

ucc_status_t ucc_team_create_post(ucc_context_h* contexts, uint32_t context_count,
                                  const ucc_team_params_t* params, ucc_team_h* team_p) {
    const uint64_t map_fields =
        UCC_TEAM_PARAM_FIELD_EP_MAP | UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_ID;
    const bool has_map = (params->mask & map_fields) == map_fields;
    if (context_count != 1 || (!has_map && (params->mask & UCC_TEAM_PARAM_FIELD_OOB) == 0))
        return refuse(UCC_ERR_NOT_SUPPORTED, __func__,
                      "give one context, and either an oob or an ep_map with ep and id");
    if ((params->mask & UCC_TEAM_PARAM_FIELD_ORDERING) != 0 &&
        params->ordering != UCC_COLLECTIVE_POST_ORDERED)
        return refuse(UCC_ERR_NOT_SUPPORTED, __func__, "use UCC_COLLECTIVE_POST_ORDERED");
    struct ucc_context* context = contexts[0];
    const uint64_t size = has_map ? params->ep_map.ep_num : params->oob.n_oob_eps;
    const uint64_t rank = has_map ? params->ep : params->oob.oob_ep;
    if (rank >= size || size > UINT32_MAX - 1)
        return refuse(UCC_ERR_INVALID_PARAM, __func__, "the caller's rank is not in the team");

    struct ucc_team* team = malloc(sizeof *team);
    if (team == NULL)
        return UCC_ERR_NO_MEMORY;
    *team = (struct ucc_team){.context = context,
                              .rank = (uint32_t)rank,
                              .size = (uint32_t)size,
                              .processes = calloc(size, sizeof(uint32_t))};
    lock_context(context);
    ++context->references;
    unlock_context(context);
    ucc_status_t status =
        team->processes == NULL
            ? UCC_ERR_NO_MEMORY
            : ucc_status_of(weft_communicator_create(context->engine, team->rank, team->size,
                                                     &messenger, team, &team->communicator));
    if (status == UCC_OK && has_map) {
        if (context->lib.client == OPEN_MPI && params->ep_map.type == UCC_EP_MAP_CB)
            team->mpi_comm = params->ep_map.cb.cb_ctx;
        settle_ranks(team, &params->ep_map, params->id);
    } else if (status == UCC_OK) {
        team->oob = params->oob;
        status = gather_records(team);
    }
    if (status != UCC_OK)
        ucc_team_destroy(team);
    *team_p = status == UCC_OK ? team : NULL;
    return status;
}

ucc_status_t ucc_team_create_test(ucc_team_h team) {
    if (team->state != TEAM_FORMING)
        return UCC_OK;
    const ucc_status_t status = team->oob.req_test(team->oob_request);
    if (status == UCC_INPROGRESS)
        return status;
    team->oob.req_free(team->oob_request);
    team->state = TEAM_UNUSABLE;
    if (status == UCC_OK)
        settle_ranks(team, NULL, team->records[0].id);
    free(team->records);
    team->records = NULL;
    return status;
}

ucc_status_t ucc_team_destroy(ucc_team_h team) {
    struct ucc_context* context = team->context;
    lock_context(context);
    const bool is_busy = team->first != NULL && context->worker != NULL;
    unlock_context(context);
    if (is_busy) {
        ucc_context_progress(context);
        return UCC_INPROGRESS;
    }
    weft_communicator_destroy(team->communicator);
    free(team->spare);
    free(team->records);
    free(team->processes);
    free(team);
    release_context(context);
    return UCC_OK;
}
