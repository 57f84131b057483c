/* The library's handle, configurations, versions and statuses. */
#include "objects.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct ucc_lib_config {
    Client client;
};

ucc_status_t ucc_status_of(ucs_status_t status) {
    switch (status) {
    case UCS_OK: return UCC_OK;
    case UCS_INPROGRESS: return UCC_INPROGRESS;
    case UCS_ERR_NO_MEMORY: return UCC_ERR_NO_MEMORY;
    case UCS_ERR_INVALID_PARAM:
    case UCS_ERR_MESSAGE_TRUNCATED: return UCC_ERR_INVALID_PARAM;
    case UCS_ERR_ENDPOINT_TIMEOUT: return UCC_ERR_TIMED_OUT;
    default: return UCC_ERR_IO_ERROR;
    }
}

ucc_status_t refuse(ucc_status_t status, const char* function, const char* why) {
    fprintf(stderr, "weft[%d]: error: %s: %s\n", getpid(), function, why);
    return status;
}

const char* ucc_status_string(ucc_status_t status) {
    switch (status) {
    case UCC_OK: return "Success";
    case UCC_INPROGRESS: return "In progress";
    case UCC_OPERATION_INITIALIZED: return "Not posted yet";
    case UCC_ERR_NOT_SUPPORTED: return "Not supported by Weft";
    case UCC_ERR_NOT_IMPLEMENTED: return "Not provided by Weft";
    case UCC_ERR_INVALID_PARAM: return "Invalid parameter";
    case UCC_ERR_NO_MEMORY: return "Out of memory";
    case UCC_ERR_NO_RESOURCE: return "Out of resources";
    case UCC_ERR_NO_MESSAGE: return "Unspecified error";
    case UCC_ERR_NOT_FOUND: return "Not found";
    case UCC_ERR_TIMED_OUT: return "Timed out";
    case UCC_ERR_IO_ERROR: return "A peer or the network has failed";
    default: return "Unknown status";
    }
}

void ucc_get_version(unsigned* major, unsigned* minor, unsigned* release) {
    *major = UCC_API_MAJOR;
    *minor = UCC_API_MINOR;
    *release = 0;
}

const char* ucc_get_version_string(void) {
    return UCC_VERSION_STRING;
}

ucc_status_t ucc_lib_config_read(const char* prefix, const char* filename,
                                 ucc_lib_config_h* config_p) {
    if (filename != NULL)
        return refuse(UCC_ERR_NOT_SUPPORTED, __func__, "Weft reads no file of UCC's; pass null");
    if ((*config_p = malloc(sizeof **config_p)) == NULL)
        return UCC_ERR_NO_MEMORY;
    (*config_p)->client = prefix == NULL                  ? ANY_CLIENT
                          : strcmp(prefix, "OMPI") == 0   ? OPEN_MPI
                          : strcmp(prefix, "OSHMEM") == 0 ? OPENSHMEM
                                                          : ANY_CLIENT;
    return UCC_OK;
}

/* UCC's settings choose among its own components and algorithms, which Weft doesn't have. */
ucc_status_t ucc_lib_config_modify(ucc_lib_config_h config, const char* name, const char* value) {
    (void)config, (void)name, (void)value;
    return UCC_OK;
}

static void print_settings(FILE* stream, const char* title, ucc_config_print_flags_t flags) {
    if ((flags & UCC_CONFIG_PRINT_HEADER) != 0 && title != NULL)
        fprintf(stream, "# %s\n", title);
    fputs("# This UCC is Weft's. `weft_info -c` prints its settings.\n", stream);
}

void ucc_lib_config_print(ucc_lib_config_h config, FILE* stream, const char* title,
                          ucc_config_print_flags_t flags) {
    (void)config;
    print_settings(stream, title, flags);
}

void ucc_lib_config_release(ucc_lib_config_h config) {
    free(config);
}

ucc_status_t ucc_init_version(unsigned major, unsigned minor, const ucc_lib_params_t* params,
                              ucc_lib_config_h config, ucc_lib_h* lib_p) {
    (void)minor;
    if (major != UCC_API_MAJOR)
        return refuse(UCC_ERR_NOT_SUPPORTED, "ucc_init",
                      "the program was built for another major version than " UCC_VERSION_STRING);
    if ((*lib_p = malloc(sizeof **lib_p)) == NULL)
        return UCC_ERR_NO_MEMORY;
    const bool has_mode = (params->mask & UCC_LIB_PARAM_FIELD_THREAD_MODE) != 0;
    **lib_p = (struct ucc_lib_info){config != NULL ? config->client : ANY_CLIENT,
                                    has_mode ? params->thread_mode : UCC_THREAD_SINGLE};
    return UCC_OK;
}

ucc_status_t ucc_lib_get_attr(ucc_lib_h lib, ucc_lib_attr_t* attributes) {
    if ((attributes->mask & UCC_LIB_ATTR_FIELD_THREAD_MODE) != 0)
        attributes->thread_mode = lib->thread_mode;
    if ((attributes->mask & UCC_LIB_ATTR_FIELD_COLL_TYPES) != 0)
        attributes->coll_types =
            (2 * UCC_COLL_TYPE_SCATTERV - 1) & ~(UCC_COLL_TYPE_FANIN | UCC_COLL_TYPE_FANOUT);
    if ((attributes->mask & UCC_LIB_ATTR_FIELD_REDUCTION_TYPES) != 0)
        attributes->reduction_types = UCC_BIT(UCC_OP_MAXLOC) - 1;
    if ((attributes->mask & UCC_LIB_ATTR_FIELD_SYNC_TYPE) != 0)
        attributes->sync_type = UCC_NO_SYNC_COLLECTIVES;
    return UCC_OK;
}

ucc_status_t ucc_finalize(ucc_lib_h lib) {
    free(lib);
    return UCC_OK;
}

ucc_status_t ucc_context_config_read(ucc_lib_h lib, const char* filename,
                                     ucc_context_config_h* config_p) {
    (void)lib;
    if (filename != NULL)
        return refuse(UCC_ERR_NOT_SUPPORTED, __func__, "Weft reads no file of UCC's; pass null");
    return (*config_p = calloc(1, sizeof **config_p)) != NULL ? UCC_OK : UCC_ERR_NO_MEMORY;
}

ucc_status_t ucc_context_config_modify(ucc_context_config_h config, const char* component,
                                       const char* name, const char* value) {
    (void)component;
    if (strcmp(name, "ESTIMATED_NUM_PPN") == 0)
        config->processes_on_host = strtoul(value, NULL, 10);
    return UCC_OK;
}

void ucc_context_config_print(ucc_context_config_h config, FILE* stream, const char* title,
                              ucc_config_print_flags_t flags) {
    (void)config;
    print_settings(stream, title, flags);
}

void ucc_context_config_release(ucc_context_config_h config) {
    free(config);
}
