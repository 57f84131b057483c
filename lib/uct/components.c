#include <uct/api/uct.h>

#include <stddef.h>

ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p) {
    if (components_p == NULL || num_components_p == NULL) {
        return UCS_ERR_INVALID_PARAM;
    }
    *components_p = NULL;
    *num_components_p = 0;
    return UCS_OK;
}

void uct_release_component_list(uct_component_h* components) {
    (void)components;
}
