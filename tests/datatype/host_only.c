/* A program that neither links the driver nor can open it. Weft must leave an installed driver
   alone, since looking buffers up would take each message off the short paths. */

#include <ucp/api/ucp.h>

#include <link.h>
#include <string.h>

static int is_driver(struct dl_phdr_info* object, size_t size, void* unused) {
    (void)size;
    (void)unused;
    return strstr(object->dlpi_name, "libcuda.so") != NULL;
}

int main(void) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_context_h context = NULL;
    if (ucp_init(&params, NULL, &context) != UCS_OK)
        return 2;
    ucp_cleanup(context);
    return dl_iterate_phdr(is_driver, NULL);
}
