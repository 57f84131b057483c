/* Datatypes: how a call's buffer and count describe bytes in memory. */
#ifndef WEFT_UCP_API_UCP_DATATYPE_H
#define WEFT_UCP_API_UCP_DATATYPE_H

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/** The class of a datatype, held in the lowest bits of a ucp_datatype_t. */
enum ucp_dt_type {
    UCP_DATATYPE_CONTIG = 0,  /**< Adjacent elements; the upper bits are the element's size. */
    UCP_DATATYPE_STRIDED = 1, /**< Evenly spaced blocks. */
    UCP_DATATYPE_IOV = 2,     /**< An array of ucp_dt_iov_t. */
    UCP_DATATYPE_SGL = 4,     /**< A ucp_dt_local_sgl_t or a ucp_dt_remote_sgl_t. */
    UCP_DATATYPE_GENERIC = 7, /**< Packed and unpacked by the caller's functions. */

    UCP_DATATYPE_SHIFT = 3, /**< How many bits the class takes. */
    UCP_DATATYPE_CLASS_MASK = UCS_MASK(UCP_DATATYPE_SHIFT)
};

/* The datatypes that these three macros give are plain numbers, and need no destroying. */

/** The buffer is `count` adjacent elements of `element_size` bytes. */
#define ucp_dt_make_contig(element_size)                                                           \
    (UCP_DATATYPE_CONTIG + (ucp_datatype_t)(element_size) * (1U << UCP_DATATYPE_SHIFT))

/** The buffer is an array of `count` ucp_dt_iov_t, which must last until the operation ends. */
#define ucp_dt_make_iov() (UINT64_C(0) + UCP_DATATYPE_IOV)

/** The buffer is a scatter-gather list of `count` elements. */
#define ucp_dt_make_sgl() (UINT64_C(0) + UCP_DATATYPE_SGL)

/** One piece of a message. It may be empty. */
typedef struct ucp_dt_iov {
    void* buffer;
    size_t length; /**< In bytes. */
} ucp_dt_iov_t;

enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS = UCS_BIT(2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS = UCS_BIT(3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

/** The local side of a scatter-gather operation: parallel arrays with one entry per element. */
typedef struct {
    uint64_t field_mask; /**< Bits of enum ucp_dt_local_sgl_field. */
    void* const* buffers;
    const size_t* lengths;  /**< In bytes. */
    const ucp_mem_h* memhs; /**< Mappings that cover the buffers. */
    const size_t* counts;   /**< For strided elements: how many blocks. */
    const size_t* strides;  /**< For strided elements: the distance between blocks. */
} ucp_dt_local_sgl_t;

enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS = UCS_BIT(2)
};

/** The target's side of the same, passed in ucp_request_param_t.remote. */
typedef struct {
    uint64_t field_mask; /**< Bits of enum ucp_dt_remote_sgl_field. */
    const uint64_t* remote_addrs;
    const size_t* lengths; /**< In bytes. */
    const ucp_rkey_h* rkeys;
} ucp_dt_remote_sgl_t;

/**
 * The functions behind a generic datatype. Each operation calls a start function, packed_size,
 * then pack or unpack in offset order, and finish exactly once, even for an empty message.
 */
typedef struct ucp_generic_dt_ops {
    /** Begins a send. Returns the `state` that the other functions get. */
    void* (*start_pack)(void* context, const void* buffer, size_t count);
    /** Begins a receive, likewise. */
    void* (*start_unpack)(void* context, void* buffer, size_t count);
    /** The packed length in bytes; for a receive, the most that fits. */
    size_t (*packed_size)(void* state);
    /** Writes up to `max_length` bytes, from `offset` in the packed form. Returns how many. */
    size_t (*pack)(void* state, size_t offset, void* dest, size_t max_length);
    /** Takes `length` bytes at `offset` in the packed form. An error fails the receive. */
    ucs_status_t (*unpack)(void* state, size_t offset, const void* src, size_t length);
    /** Frees `state`. */
    void (*finish)(void* state);
} ucp_generic_dt_ops_t;

/** Creates a generic datatype. `ops` is copied, and `context` goes to its start functions. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t* ops, void* context,
                                   ucp_datatype_t* datatype_p);

/** Frees a datatype that no operation is using. Does nothing to one that is a plain number. */
void ucp_dt_destroy(ucp_datatype_t datatype);

enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER = UCS_BIT(1),
    UCP_DATATYPE_ATTR_FIELD_COUNT = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
    uint64_t field_mask; /**< Bits of enum ucp_datatype_attr_field. */
    size_t packed_size;  /**< Output: the bytes that a send of this buffer would carry. */
    const void* buffer;  /**< Input, needed for IOV and generic datatypes. */
    size_t count;        /**< Input; 1 by default. */
} ucp_datatype_attr_t;

/** Works out the packed size of a buffer. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t* attr);

END_C_DECLS

#endif
