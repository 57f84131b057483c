/* The library's version, its settings, and contexts. */
#ifndef WEFT_UCP_API_UCP_CONTEXT_H
#define WEFT_UCP_API_UCP_CONTEXT_H

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

BEGIN_C_DECLS

/* The library */

/** The version of the UCP API that the loaded library offers. */
void ucp_get_version(unsigned* major_version, unsigned* minor_version, unsigned* release_number);

/** The same as a static string, "major.minor.release". */
const char* ucp_get_version_string(void);

enum ucp_lib_attr_field { UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0) };

typedef struct ucp_lib_attr {
    uint64_t field_mask;                /**< Bits of enum ucp_lib_attr_field. */
    ucs_thread_mode_t max_thread_level; /**< The most that a worker can be asked for. */
} ucp_lib_attr_t;

/** Fills in the fields named in attr->field_mask. Needs no context. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t* attr);

/* Settings */

/**
 * Reads the settings from the environment. Variables that carry `env_prefix` (such as "MPI")
 * override the plain ones. `env_prefix` and `filename` may be NULL. The caller releases the result.
 */
ucs_status_t ucp_config_read(const char* env_prefix, const char* filename, ucp_config_t** config_p);

/** Frees settings. Contexts made from them are not affected. */
void ucp_config_release(ucp_config_t* config);

/** Changes one setting. `name` has no prefix, as in "TLS". Both strings are copied. */
ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value);

/** Writes the settings to `stream`, one `UCX_NAME=value` on each line. */
void ucp_config_print(const ucp_config_t* config, FILE* stream, const char* title,
                      ucs_config_print_flags_t print_flags);

/* Contexts */

/** The parts of the API that a context will be used for. */
enum ucp_feature {
    UCP_FEATURE_TAG = UCS_BIT(0),           /**< Tagged messages. */
    UCP_FEATURE_RMA = UCS_BIT(1),           /**< Put and get. */
    UCP_FEATURE_AMO32 = UCS_BIT(2),         /**< 32-bit atomics. */
    UCP_FEATURE_AMO64 = UCS_BIT(3),         /**< 64-bit atomics. */
    UCP_FEATURE_WAKEUP = UCS_BIT(4),        /**< Sleeping until a worker has something to do. */
    UCP_FEATURE_STREAM = UCS_BIT(5),        /**< Byte streams. */
    UCP_FEATURE_AM = UCS_BIT(6),            /**< Active messages. */
    UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /**< Memory handles shared between processes. */
    UCP_FEATURE_DEVICE = UCS_BIT(8)         /**< Operations started by GPU code. */
};

enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES = UCS_BIT(0),
    UCP_PARAM_FIELD_REQUEST_SIZE = UCS_BIT(1),
    UCP_PARAM_FIELD_REQUEST_INIT = UCS_BIT(2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP = UCS_BIT(3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK = UCS_BIT(4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
    UCP_PARAM_FIELD_NAME = UCS_BIT(8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID = UCS_BIT(9)
};

/** Input of ucp_init(). Only `features` is required. */
typedef struct ucp_params {
    uint64_t field_mask; /**< Bits of enum ucp_params_field. */
    uint64_t features;   /**< Bits of enum ucp_feature. */
    /**
     * The size of the caller's own area in each request. A request pointer addresses that area.
     * The library never clears or moves it, so its contents survive from one use to the next.
     */
    size_t request_size;
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    uint64_t tag_sender_mask; /**< Hint: the tag bits that identify a sender. */
    int mt_workers_shared;    /**< Non-zero if workers on different threads share the context. */
    size_t estimated_num_eps; /**< Hint: how many endpoints there will be. */
    size_t estimated_num_ppn; /**< Hint: how many processes share this host. */
    const char* name;         /**< For logs and queries. Copied. */
    size_t node_local_id;     /**< Hint: this process's index among those on its host. */
} ucp_params_t;

/** ucp_init() for a program built against the given API version. Older versions are accepted. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t* params, const ucp_config_t* config,
                              ucp_context_h* context_p);

/**
 * Creates a context, to be ended by ucp_cleanup(). A NULL `config` stands for the environment's
 * settings. A process may hold several contexts.
 */
static inline ucs_status_t ucp_init(const ucp_params_t* params, const ucp_config_t* config,
                                    ucp_context_h* context_p) {
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/** Destroys a context. Destroy its workers and unmap its memory first. */
void ucp_cleanup(ucp_context_h context);

enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE = UCS_BIT(0),
    UCP_ATTR_FIELD_THREAD_MODE = UCS_BIT(1),
    UCP_ATTR_FIELD_MEMORY_TYPES = UCS_BIT(2),
    UCP_ATTR_FIELD_NAME = UCS_BIT(3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
    uint64_t field_mask;           /**< Bits of enum ucp_context_attr_field. */
    size_t request_size;           /**< Bytes that must precede a caller-owned request. */
    ucs_thread_mode_t thread_mode; /**< How threads may share the context itself. */
    uint64_t memory_types;         /**< UCS_BIT(type) for each usable ucs_memory_type_t. */
    char name[UCP_ENTITY_NAME_MAX];
    size_t device_counter_size; /**< The size of a counter in the GPU-side API. */
} ucp_context_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr);

/** Lists the context's transports and devices on `stream`. */
void ucp_context_print_info(ucp_context_h context, FILE* stream);

END_C_DECLS

#endif
