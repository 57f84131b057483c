/* Requests: each team runs its own one after the other, as the context is polled. */
#include "objects.h"

#include <stdlib.h>

/* After an error, Open MPI and its OpenSHMEM run the collective again in another way on this rank
 * alone, which hangs, or take it for success. */
static ucc_status_t end_if_unheard(const struct ucc_context* context, ucc_status_t status) {
    if (status >= 0 || status == UCC_ERR_NOT_SUPPORTED || context->lib.client == ANY_CLIENT)
        return status;
    refuse(status, ucc_status_string(status),
           "a collective has failed, and the MPI library would hang or go on without its data, so "
           "this process ends");
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

ucc_status_t ucc_collective_init(ucc_coll_args_t* args, ucc_coll_req_h* request_p,
                                 ucc_team_h team) {
    if (!is_usable(team))
        return UCC_ERR_NOT_SUPPORTED;
    lock_context(team->context);
    Request* request = team->spare;
    team->spare = NULL;
    unlock_context(team->context);
    if (request == NULL && (request = malloc(sizeof *request)) == NULL)
        return end_if_unheard(team->context, UCC_ERR_NO_MEMORY);
    request->visible.status = UCC_OPERATION_INITIALIZED;
    request->team = team;
    request->arrays = NULL;
    request->callback =
        (args->mask & UCC_COLL_ARGS_FIELD_CB) != 0 ? args->cb : (ucc_coll_callback_t){0};
    const ucc_status_t status = translate_arguments(request, args);
    if (status != UCC_OK)
        ucc_collective_finalize(&request->visible);
    else
        *request_p = &request->visible;
    return end_if_unheard(team->context, status);
}

/* Requests that have ended, to be reported once the lock is free. */
typedef struct Ended {
    Request* first;
    Request** end;
} Ended;

static void advance(struct ucc_team* team, Ended* ended) {
    for (Request* request = NULL; (request = team->first) != NULL;) {
        request->result = request->has_begun
                              ? weft_communicator_test(team->communicator)
                              : weft_communicator_start(team->communicator, &request->collective);
        request->has_begun = true;
        if (request->result == UCS_INPROGRESS)
            return;
        team->first = request->next;
        request->next = NULL;
        *ended->end = request;
        ended->end = &request->next;
    }
}

/* Once its status is stored, another thread may free a request, and its team too. */
static void report(const struct ucc_context* context, Request* request) {
    while (request != NULL) {
        Request* next = request->next;
        const ucc_coll_callback_t callback = request->callback;
        const ucc_status_t status = end_if_unheard(context, ucc_status_of(request->result));
        __atomic_store_n(&request->visible.status, status, __ATOMIC_RELEASE);
        if (callback.cb != NULL)
            callback.cb(callback.data, status);
        request = next;
    }
}

ucc_status_t ucc_collective_post(ucc_coll_req_h handle) {
    Request* request = (Request*)handle;
    struct ucc_team* team = request->team;
    struct ucc_context* context = team->context;
    if (ucc_collective_test(handle) == UCC_INPROGRESS)
        return refuse(UCC_ERR_INVALID_PARAM, __func__, "the request is in progress already");
    request->visible.status = UCC_INPROGRESS;
    request->has_begun = false;
    request->next = NULL;

    Ended ended = {NULL, &ended.first};
    lock_context(context);
    const bool was_idle = team->first == NULL;
    *(was_idle ? &team->first : &team->last->next) = request;
    team->last = request;
    if (was_idle)
        advance(team, &ended);
    if (was_idle && team->first != NULL) {
        team->next_active = atomic_load_explicit(&context->active, memory_order_relaxed);
        atomic_store_explicit(&context->active, team, memory_order_relaxed);
    }
    unlock_context(context);
    report(context, ended.first);
    return UCC_OK;
}

ucc_status_t ucc_collective_init_and_post(ucc_coll_args_t* args, ucc_coll_req_h* request_p,
                                          ucc_team_h team) {
    const ucc_status_t status = ucc_collective_init(args, request_p, team);
    return status == UCC_OK ? ucc_collective_post(*request_p) : status;
}

/* Open MPI calls it in every poll of its own, so an idle context does little. It polls its worker
 * now and then, which may owe an acknowledgement, or have messages that wait for a connection. */
ucc_status_t ucc_context_progress(ucc_context_h context) {
    if (atomic_load_explicit(&context->active, memory_order_relaxed) == NULL) {
        const unsigned polls = atomic_load_explicit(&context->idle_polls, memory_order_relaxed) + 1;
        atomic_store_explicit(&context->idle_polls, polls, memory_order_relaxed);
        if (polls % 64 != 0)
            return UCC_OK;
    }
    Ended ended = {NULL, &ended.first};
    struct ucc_team* still_active = NULL;
    lock_context(context);
    for (struct ucc_team *team = context->active, *next = NULL; team != NULL; team = next) {
        next = team->next_active;
        advance(team, &ended);
        if (team->first != NULL) {
            team->next_active = still_active;
            still_active = team;
        }
    }
    atomic_store_explicit(&context->active, still_active, memory_order_relaxed);
    if (still_active != NULL || ended.first == NULL)
        ucp_worker_progress(context->worker);
    unlock_context(context);
    report(context, ended.first);
    return UCC_OK;
}

ucc_status_t ucc_collective_finalize(ucc_coll_req_h handle) {
    Request* request = (Request*)handle;
    if (ucc_collective_test(handle) == UCC_INPROGRESS)
        return refuse(UCC_ERR_INVALID_PARAM, __func__, "the request is in progress; wait for it");
    if (request->arrays != NULL)
        free(request->arrays);
    struct ucc_team* team = request->team;
    lock_context(team->context);
    Request* surplus = team->spare;
    team->spare = request;
    unlock_context(team->context);
    if (surplus != NULL)
        free(surplus);
    return UCC_OK;
}
