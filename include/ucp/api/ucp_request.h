/* Requests, and the parameters that every _nbx call takes. */
#ifndef WEFT_UCP_API_UCP_REQUEST_H
#define WEFT_UCP_API_UCP_REQUEST_H

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/*
 * Unless it says otherwise, a call whose name ends in _nbx returns one of:
 *
 * - NULL: the operation is complete, and no callback runs.
 * - An error (UCS_PTR_IS_ERR): it failed, and no callback runs.
 * - A request: the operation ends during progress, and its callback runs then. Until that time
 *   its buffers belong to the library. The caller frees the request, in the callback if it likes.
 */

/** Bits of ucp_request_param_t.op_attr_mask: which fields are set, and how to complete. */
typedef enum {
    UCP_OP_ATTR_FIELD_REQUEST = UCS_BIT(0),
    UCP_OP_ATTR_FIELD_CALLBACK = UCS_BIT(1),
    UCP_OP_ATTR_FIELD_USER_DATA = UCS_BIT(2),
    UCP_OP_ATTR_FIELD_DATATYPE = UCS_BIT(3),
    UCP_OP_ATTR_FIELD_FLAGS = UCS_BIT(4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER = UCS_BIT(5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE = UCS_BIT(6),
    UCP_OP_ATTR_FIELD_RECV_INFO = UCS_BIT(7),
    UCP_OP_ATTR_FIELD_MEMH = UCS_BIT(8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
    UCP_OP_ATTR_FIELD_REMOTE = UCS_BIT(10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT = UCS_BIT(11),

    /** Never return NULL. If the operation ends at once, its callback runs inside the call. */
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),
    /** Hint: getting the buffer back early matters more than fast delivery. */
    UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17),
    /** Complete inside the call, or do nothing and fail with UCS_ERR_NO_RESOURCE. */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18),
    /** Hint: many such operations will be in flight, so favour throughput. */
    UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19)
} ucp_op_attr_t;

/** The optional arguments of an operation. The structure is needed only during the call. */
typedef struct {
    uint32_t op_attr_mask; /**< Bits of ucp_op_attr_t. */
    uint32_t flags;        /**< Flags of the particular call. */
    /**
     * A caller-owned request: the address just past ucp_context_attr_t.request_size bytes, which
     * need no initialisation. They are the library's until the operation is seen to be complete.
     * Never pass it to ucp_request_free().
     */
    void* request;
    /** The completion callback. Calls that don't receive use `send`. */
    union {
        ucp_send_nbx_callback_t send;
        ucp_tag_recv_nbx_callback_t recv;
        ucp_stream_recv_nbx_callback_t recv_stream;
        ucp_am_recv_data_nbx_callback_t recv_am;
    } cb;
    ucp_datatype_t datatype;       /**< The buffer's layout. Without it, counts are in bytes. */
    void* user_data;               /**< Passed to the callback. */
    void* reply_buffer;            /**< Where a fetching atomic stores the old value. */
    ucs_memory_type_t memory_type; /**< Spares the library from detecting it. */
    /** Where a receive that returns NULL reports what it got. */
    union {
        size_t* length;                /**< For ucp_am_recv_data_nbx(). */
        ucp_tag_recv_info_t* tag_info; /**< For tagged receives. */
    } recv_info;
    ucp_mem_h memh;                 /**< A mapping that covers the buffer. */
    ucp_datatype_t remote_datatype; /**< The layout at the target of a one-sided operation. */
    const void* remote;             /**< That layout's descriptor, a ucp_dt_remote_sgl_t. */
    size_t remote_count;            /**< How many elements it has. */
} ucp_request_param_t;

/**
 * UCS_INPROGRESS, or the status that the operation ended with. Makes no progress. The status shows
 * after the data and the receive's info, and just before the callback runs.
 */
ucs_status_t ucp_request_check_status(void* request);

/**
 * Ends a tagged receive that has not been matched: its callback runs inside this call, with
 * UCS_ERR_CANCELED. Any other request ends as it would have. The caller must still free it.
 */
void ucp_request_cancel(ucp_worker_h worker, void* request);

/**
 * Gives a request back. If it is still pending, the operation goes on and keeps its buffers, but
 * its callback will not run; compare ucp_request_release().
 */
void ucp_request_free(void* request);

typedef enum {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING = UCS_BIT(0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1),
    UCP_REQUEST_ATTR_FIELD_STATUS = UCS_BIT(2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
    uint64_t field_mask;        /**< Bits of ucp_req_attr_field. */
    char* debug_string;         /**< The caller's buffer for a description of the request. */
    size_t debug_string_size;   /**< Its size. Required with `debug_string`. */
    ucs_status_t status;        /**< As from ucp_request_check_status(). */
    ucs_memory_type_t mem_type; /**< Of the operation's buffer. */
} ucp_request_attr_t;

/** Fills in the fields named in attr->field_mask. */
ucs_status_t ucp_request_query(void* request, ucp_request_attr_t* attr);

END_C_DECLS

#endif
