/*
 * The part of UCC's API that Weft implements: the library, contexts, teams and collectives.
 * libucc.so.1 exports UCC's other functions too, which refuse. docs/collectives.md lists them.
 */
#ifndef WEFT_UCC_API_UCC_H
#define WEFT_UCC_API_UCC_H

#include <ucc/api/ucc_collective.h>
#include <ucc/api/ucc_def.h>
#include <ucc/api/ucc_team.h>
#include <ucc/api/ucc_version.h>

#include <stdio.h>

BEGIN_C_DECLS

/* The library. UCC's own settings are accepted and have no effect, since Weft's apply. */

typedef enum { UCC_THREAD_SINGLE, UCC_THREAD_FUNNELED, UCC_THREAD_MULTIPLE } ucc_thread_mode_t;

enum ucc_lib_params_field {
    UCC_LIB_PARAM_FIELD_THREAD_MODE = UCC_BIT(0),
    UCC_LIB_PARAM_FIELD_COLL_TYPES = UCC_BIT(1),
    UCC_LIB_PARAM_FIELD_REDUCTION_TYPES = UCC_BIT(2),
    UCC_LIB_PARAM_FIELD_SYNC_TYPE = UCC_BIT(3)
};

typedef struct ucc_lib_params {
    uint64_t mask;
    ucc_thread_mode_t thread_mode;
    uint64_t coll_types;
    uint64_t reduction_types;
    ucc_coll_sync_type_t sync_type;
} ucc_lib_params_t;

enum ucc_lib_attr_field {
    UCC_LIB_ATTR_FIELD_THREAD_MODE = UCC_BIT(0),
    UCC_LIB_ATTR_FIELD_COLL_TYPES = UCC_BIT(1),
    UCC_LIB_ATTR_FIELD_REDUCTION_TYPES = UCC_BIT(2),
    UCC_LIB_ATTR_FIELD_SYNC_TYPE = UCC_BIT(3)
};

typedef struct ucc_lib_attr {
    uint64_t mask;
    ucc_thread_mode_t thread_mode;
    uint64_t coll_types;
    uint64_t reduction_types; /**< A bit for each ucc_reduction_op_t. */
    ucc_coll_sync_type_t sync_type;
} ucc_lib_attr_t;

void ucc_get_version(unsigned* major, unsigned* minor, unsigned* release);
const char* ucc_get_version_string(void);

ucc_status_t ucc_lib_config_read(const char* prefix, const char* filename,
                                 ucc_lib_config_h* config_p);
ucc_status_t ucc_lib_config_modify(ucc_lib_config_h config, const char* name, const char* value);
void ucc_lib_config_print(ucc_lib_config_h config, FILE* stream, const char* title,
                          ucc_config_print_flags_t flags);
void ucc_lib_config_release(ucc_lib_config_h config);

ucc_status_t ucc_init_version(unsigned major, unsigned minor, const ucc_lib_params_t* params,
                              ucc_lib_config_h config, ucc_lib_h* lib_p);

static inline ucc_status_t ucc_init(const ucc_lib_params_t* params, ucc_lib_config_h config,
                                    ucc_lib_h* lib_p) {
    return ucc_init_version(UCC_API_MAJOR, UCC_API_MINOR, params, config, lib_p);
}

ucc_status_t ucc_lib_get_attr(ucc_lib_h lib, ucc_lib_attr_t* attributes);
ucc_status_t ucc_finalize(ucc_lib_h lib);

/* Contexts. Each has a UCP worker of its own. */

typedef enum { UCC_CONTEXT_EXCLUSIVE, UCC_CONTEXT_SHARED } ucc_context_type_t;
typedef void* ucc_context_addr_h;
typedef size_t ucc_context_addr_len_t;

enum ucc_context_params_field {
    UCC_CONTEXT_PARAM_FIELD_TYPE = UCC_BIT(0),
    UCC_CONTEXT_PARAM_FIELD_SYNC_TYPE = UCC_BIT(1),
    UCC_CONTEXT_PARAM_FIELD_OOB = UCC_BIT(2), /**< Weft needs it. */
    UCC_CONTEXT_PARAM_FIELD_ID = UCC_BIT(3),
    UCC_CONTEXT_PARAM_FIELD_MEM_PARAMS = UCC_BIT(4)
};

typedef struct ucc_context_params {
    uint64_t mask;
    ucc_context_type_t type;
    ucc_coll_sync_type_t sync_type;
    ucc_context_oob_coll_t oob;
    uint64_t ctx_id;
    ucc_mem_map_params_t mem_params;
} ucc_context_params_t;

enum ucc_context_attr_field {
    UCC_CONTEXT_ATTR_FIELD_TYPE = UCC_BIT(0),
    UCC_CONTEXT_ATTR_FIELD_SYNC_TYPE = UCC_BIT(1),
    UCC_CONTEXT_ATTR_FIELD_CTX_ADDR = UCC_BIT(2),
    UCC_CONTEXT_ATTR_FIELD_CTX_ADDR_LEN = UCC_BIT(3),
    UCC_CONTEXT_ATTR_FIELD_WORK_BUFFER_SIZE = UCC_BIT(4)
};

typedef struct ucc_context_attr {
    uint64_t mask;
    ucc_context_type_t type;
    ucc_coll_sync_type_t sync_type;
    ucc_context_addr_h ctx_addr;
    ucc_context_addr_len_t ctx_addr_len;
    uint64_t global_work_buffer_size;
} ucc_context_attr_t;

ucc_status_t ucc_context_config_read(ucc_lib_h lib, const char* filename,
                                     ucc_context_config_h* config_p);

/** ESTIMATED_NUM_PPN tells Weft whether processes outnumber CPUs. */
ucc_status_t ucc_context_config_modify(ucc_context_config_h config, const char* component,
                                       const char* name, const char* value);
void ucc_context_config_print(ucc_context_config_h config, FILE* stream, const char* title,
                              ucc_config_print_flags_t flags);
void ucc_context_config_release(ucc_context_config_h config);

/** All processes of `oob` call it. It succeeds for all of them or for none. */
ucc_status_t ucc_context_create(ucc_lib_h lib, const ucc_context_params_t* params,
                                ucc_context_config_h config, ucc_context_h* context_p);
ucc_status_t ucc_context_get_attr(ucc_context_h context, ucc_context_attr_t* attributes);
ucc_status_t ucc_context_progress(ucc_context_h context);

/** A team that is left over can then only be destroyed. */
ucc_status_t ucc_context_destroy(ucc_context_h context);

END_C_DECLS

#endif
