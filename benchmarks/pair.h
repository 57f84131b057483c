/* Two processes on two CPUs, each with an endpoint to the other. */

#pragma once

#include "processes.h"

#include <ucp/api/ucp.h>

static const ucp_request_param_t defaults;
static ucp_worker_h worker;

static inline void finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status == UCS_OK, "pass a message");
}

/* Returns in both processes. */
static inline ucp_ep_h start_pair_with(uint64_t features, ucp_context_h* context) {
    static char theirs[4096];
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    const ucp_worker_params_t worker_params = {0};
    const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                       .address = (const ucp_address_t*)theirs};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_h ep = NULL;
    fork_pair();
    check(ucp_init(&params, NULL, context) == UCS_OK &&
              ucp_worker_create(*context, &worker_params, &worker) == UCS_OK &&
              ucp_worker_query(worker, &attr) == UCS_OK,
          "start");
    trade(attr.address, attr.address_length, theirs, sizeof theirs);
    check(ucp_ep_create(worker, &ep_params, &ep) == UCS_OK, "connect");
    return ep;
}

static inline ucp_ep_h start_pair(void) {
    ucp_context_h context = NULL;
    return start_pair_with(UCP_FEATURE_TAG, &context);
}
