/* A program of someone else's, in what C99 and C++ share: a worker sends itself a message. */

#include <ucp/api/ucp.h>

#include <stdio.h>

static int has_ended_well(ucp_worker_h worker, ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    return status == UCS_OK;
}

int main(void) {
    static ucp_params_t params;
    static ucp_worker_params_t worker_params;
    static ucp_ep_params_t endpoint_params;
    static ucp_request_param_t plain;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t* address;
    size_t address_size;
    ucp_ep_h endpoint;
    char text[6] = "";

    UCS_STATIC_ASSERT(sizeof(ucp_tag_t) == 8); /* Open MPI gets it from ucp.h */
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    if (ucp_init(&params, NULL, &context) != UCS_OK ||
        ucp_worker_create(context, &worker_params, &worker) != UCS_OK ||
        ucp_worker_get_address(worker, &address, &address_size) != UCS_OK)
        return 1;
    endpoint_params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    endpoint_params.address = address;
    if (ucp_ep_create(worker, &endpoint_params, &endpoint) != UCS_OK ||
        !has_ended_well(worker, ucp_tag_send_nbx(endpoint, "hello", 6, 1, &plain)) ||
        !has_ended_well(worker, ucp_tag_recv_nbx(worker, text, sizeof text, 1, 1, &plain)))
        return 1;
    puts(text);
    ucp_worker_release_address(worker, address);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return 0;
}
