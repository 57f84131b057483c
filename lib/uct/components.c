/* UCT's queries, answered through UCP: a memory domain is a context, and its settings are UCP's. */
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Open MPI's UCT transport opens only the domains that it is set to, which are named for adapters.
 */
static struct uct_component { char name[UCT_COMPONENT_NAME_MAX]; } weft_component = {"weft"};

static ucs_status_t refuse(const char* function, const char* why) {
    ucs_log_component_config_t uct = {UCS_LOG_LEVEL_ERROR, "uct", "*"};
    ucs_log_dispatch(__FILE__, __LINE__, function, UCS_LOG_LEVEL_ERROR, &uct, "%s: %s", function,
                     why);
    return UCS_ERR_INVALID_PARAM;
}

ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p) {
    static uct_component_h components[] = {&weft_component};
    if (components_p == NULL || num_components_p == NULL) {
        return refuse(__func__, "an argument is null; pass places for the list and its length");
    }
    *components_p = components;
    *num_components_p = 1;
    return UCS_OK;
}

void uct_release_component_list(uct_component_h* components) {
    (void)components;
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* component_attr) {
    if (component != &weft_component || component_attr == NULL) {
        return refuse(__func__, "pass a component from uct_query_components, and attributes");
    }
    const uint64_t mask = component_attr->field_mask;
    if (mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES) {
        if (component_attr->md_resources == NULL) {
            return refuse(__func__, "md_resources is null; point it to md_resource_count entries");
        }
        memcpy(component_attr->md_resources[0].md_name, component->name, UCT_MD_NAME_MAX);
    }
    if (mask & UCT_COMPONENT_ATTR_FIELD_NAME) {
        memcpy(component_attr->name, component->name, UCT_COMPONENT_NAME_MAX);
    }
    if (mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT) {
        component_attr->md_resource_count = 1;
    }
    if (mask & UCT_COMPONENT_ATTR_FIELD_FLAGS) {
        component_attr->flags = 0;
    }
    return UCS_OK;
}

ucs_status_t uct_md_config_read(uct_component_h component, const char* env_prefix,
                                const char* filename, uct_md_config_t** config_p) {
    if (component != &weft_component || config_p == NULL) {
        return refuse(__func__, "pass a component from uct_query_components, and config_p");
    }
    ucp_config_t* config = NULL;
    const ucs_status_t status = ucp_config_read(env_prefix, filename, &config);
    *config_p = (uct_md_config_t*)config;
    return status;
}

void uct_config_release(void* config) {
    ucp_config_release(config);
}

ucs_status_t uct_md_open(uct_component_h component, const char* md_name,
                         const uct_md_config_t* config, uct_md_h* md_p) {
    if (component != &weft_component || md_name == NULL || md_p == NULL ||
        strcmp(md_name, component->name) != 0) {
        return refuse(__func__, "pass a component, a name from uct_component_query, and md_p");
    }
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_context_h context = NULL;
    const ucs_status_t status = ucp_init(&params, (const ucp_config_t*)config, &context);
    *md_p = (uct_md_h)context;
    return status;
}

void uct_md_close(uct_md_h md) {
    ucp_cleanup((ucp_context_h)md);
}

/*
 * Reads a line of ucp_context_print_info. Open MPI parses the same lines, so their form is fixed.
 * False if it names no resource, or one whose names don't fit.
 */
static bool parse_resource(const char* line, uct_tl_resource_desc_t* resource) {
    *resource = (uct_tl_resource_desc_t){.sys_device = UINT8_MAX};
    int end = 0;
    if (sscanf(line, "# resource %*u : md %*u dev %*u flags %*s %9[^/]/%31s%n", resource->tl_name,
               resource->dev_name, &end) != 2 ||
        (line[end] != '\0' && line[end] != ' ')) {
        return false;
    }
    resource->dev_type = strcmp(resource->tl_name, "self") == 0      ? UCT_DEVICE_TYPE_SELF
                         : strcmp(resource->dev_name, "memory") == 0 ? UCT_DEVICE_TYPE_SHM
                                                                     : UCT_DEVICE_TYPE_NET;
    return true;
}

/* Null if there is no memory for the text. The caller frees it. */
static char* describe(ucp_context_h context) {
    char* text = NULL;
    size_t size = 0;
    FILE* stream = open_memstream(&text, &size);
    if (stream == NULL) {
        return NULL;
    }
    ucp_context_print_info(context, stream);
    if (fclose(stream) != 0) {
        free(text);
        return NULL;
    }
    return text;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t** resources_p,
                                       unsigned* num_resources_p) {
    if (md == NULL || resources_p == NULL || num_resources_p == NULL) {
        return refuse(__func__, "pass a domain, and places for the list and its length");
    }
    char* text = describe((ucp_context_h)md);
    if (text == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    size_t lines = 1;
    for (const char* each = text; *each != '\0'; ++each) {
        lines += *each == '\n';
    }
    uct_tl_resource_desc_t* resources = calloc(lines, sizeof *resources);
    unsigned count = 0;
    for (char* rest = text; resources != NULL && rest != NULL;) {
        count += parse_resource(strsep(&rest, "\n"), &resources[count]);
    }
    free(text);
    *resources_p = resources;
    *num_resources_p = count;
    return resources != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t* resources) {
    free(resources);
}
