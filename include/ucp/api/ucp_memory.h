/* Mapped memory, and the keys that open it to peers. */
#ifndef WEFT_UCP_API_UCP_MEMORY_H
#define WEFT_UCP_API_UCP_MEMORY_H

#include <ucp/api/ucp_def.h>

#include <stdio.h>

BEGIN_C_DECLS

/* Mapping */

enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS = UCS_BIT(2),
    UCP_MEM_MAP_PARAM_FIELD_PROT = UCS_BIT(3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = UCS_BIT(4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

/** Bits of ucp_mem_map_params_t.flags. */
enum {
    /** Hint: pages need not be made ready before they are used. */
    UCP_MEM_MAP_NONBLOCK = UCS_BIT(0),
    /** Allocate the memory. It lasts until ucp_mem_unmap(). */
    UCP_MEM_MAP_ALLOCATE = UCS_BIT(1),
    /** Allocate exactly at the page-aligned `address`, replacing whatever is mapped there. */
    UCP_MEM_MAP_FIXED = UCS_BIT(2),
    /** Hint: all peers map alike, so their keys may compare equal. */
    UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3),
    /** Hint: pin the pages now, and not on demand. */
    UCP_MEM_MAP_LOCK = UCS_BIT(4)
};

/** Bits of ucp_mem_map_params_t.prot. */
enum {
    UCP_MEM_MAP_PROT_LOCAL_READ = UCS_BIT(0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE = UCS_BIT(1),
    UCP_MEM_MAP_PROT_REMOTE_READ = UCS_BIT(8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9)
};

/** Input of ucp_mem_map(). It needs `length`, unless it imports a handle. */
typedef struct ucp_mem_map_params {
    uint64_t field_mask;              /**< Bits of enum ucp_mem_map_params_field. */
    void* address;                    /**< The memory to map, or where to allocate. */
    size_t length;                    /**< In bytes; may be 0. */
    unsigned flags;                   /**< UCP_MEM_MAP_ bits. */
    unsigned prot;                    /**< UCP_MEM_MAP_PROT_ bits; all of them by default. */
    ucs_memory_type_t memory_type;    /**< Of the memory at `address`, or to allocate. */
    const void* exported_memh_buffer; /**< A handle to import; see UCP_MEMH_PACK_FLAG_EXPORT. */
} ucp_mem_map_params_t;

/**
 * Makes memory ready for communication, or allocates some that is. The caller's own memory stays
 * where it is, and must outlive the handle. Mappings may overlap.
 */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                         ucp_mem_h* memh_p);

/** Frees a handle, and memory that was allocated with it. No operation may still be using it. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ATTR_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

typedef struct ucp_mem_attr {
    uint64_t field_mask; /**< Bits of enum ucp_mem_attr_field. */
    void* address;       /**< Exactly as given or allocated, never rounded to a page. */
    size_t length;
    ucs_memory_type_t mem_type;
} ucp_mem_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t* attr);

/** Describes on `stream` how memory of the size in `mem_spec`, such as "4m", would be mapped. */
void ucp_mem_print_info(const char* mem_spec, ucp_context_h context, FILE* stream);

typedef enum ucp_mem_advice {
    UCP_MADV_NORMAL = 0,  /**< Nothing special. */
    UCP_MADV_WILLNEED = 1 /**< The range will be used soon. */
} ucp_mem_advice_t;

enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = UCS_BIT(2)
};

/** Input of ucp_mem_advise(). Every field is required. */
typedef struct ucp_mem_advise_params {
    uint64_t field_mask; /**< Bits of enum ucp_mem_advise_params_field. */
    void* address;
    size_t length;
    ucp_mem_advice_t advice;
} ucp_mem_advise_params_t;

/** Gives a hint about a range inside a mapping. It can change speed, never results. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t* params);

/* Keys */

enum ucp_memh_pack_params_field { UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0) };

enum ucp_memh_pack_flags {
    /** Pack the handle itself, for another process's ucp_mem_map(), in place of a key. */
    UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0)
};

typedef struct ucp_memh_pack_params {
    uint64_t field_mask; /**< Bits of enum ucp_memh_pack_params_field. */
    uint64_t flags;      /**< Bits of enum ucp_memh_pack_flags. */
} ucp_memh_pack_params_t;

/** Packs a mapping's key into bytes for peers. Free them with ucp_memh_buffer_release(). */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t* params, void** buffer_p,
                           size_t* buffer_size_p);

typedef struct ucp_memh_buffer_release_params {
    uint64_t field_mask; /**< No fields are defined; pass 0. */
} ucp_memh_buffer_release_params_t;

/** Frees a packed key. Copies of it work for as long as the mapping lasts. */
void ucp_memh_buffer_release(void* buffer, const ucp_memh_buffer_release_params_t* params);

/** Turns a peer's packed key into one for use on `ep`. The bytes are needed only in the call. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p);

/** Frees a key that no operation is using. Do so before destroying its worker. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

/**
 * Gives a local pointer to the peer's memory at `raddr`, valid until the key is destroyed.
 * Fails unless that memory is shared with this process.
 */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void** addr_p);

typedef struct ucp_rkey_compare_params {
    uint64_t field_mask; /**< No fields are defined; pass 0. */
} ucp_rkey_compare_params_t;

/**
 * Orders two keys of one worker, setting `*result` as strcmp() would. Keys that compare equal
 * can stand in for each other.
 */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t* params, int* result);

END_C_DECLS

#endif
