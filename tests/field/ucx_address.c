/* Prints the bytes of a worker's address. It is linked with UCX. */

#include <ucp/api/ucp.h>

#include <stdio.h>

int main(void) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_context_h context = NULL;
    ucp_worker_h worker = NULL;
    if (ucp_init(&params, NULL, &context) != UCS_OK ||
        ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) != UCS_OK ||
        ucp_worker_query(worker, &attr) != UCS_OK)
        return 1;
    fwrite(attr.address, attr.address_length, 1, stdout);
    ucp_worker_release_address(worker, attr.address);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return 0;
}
