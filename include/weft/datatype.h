/* Strided datatypes, and put and get between two layouts. */
#ifndef WEFT_WEFT_DATATYPE_H
#define WEFT_WEFT_DATATYPE_H

#include <ucp/api/ucp.h>

#include <stddef.h>

BEGIN_C_DECLS

#define WEFT_DT_MAX_LEVELS 8

/** Repeats an element, or the level before it. */
typedef struct weft_dt_level {
    size_t count;
    ptrdiff_t stride; /**< In bytes, from the start of one repeat to that of the next. */
} weft_dt_level_t;

/**
 * Creates a datatype for evenly spaced elements. `levels` runs from the innermost to the outermost,
 * and is copied. Free the datatype with ucp_dt_destroy(), even while operations are using it.
 *
 * A call's buffer is the address of the first element, and its count multiplies the count of the
 * outermost level. So one level of {1, row_bytes} is a matrix column of any length.
 *
 * Strides may be negative or zero, but a call that would write to a byte twice fails with
 * UCS_ERR_INVALID_PARAM. So does a size or a distance that exceeds PTRDIFF_MAX.
 */
ucs_status_t weft_dt_create_strided(size_t element_size, const weft_dt_level_t* levels,
                                    unsigned level_count, ucp_datatype_t* datatype_p);

/**
 * As ucp_put_nbx(), to `remote_count` of a strided or contiguous `remote_datatype` at
 * `remote_addr`. The two sides must have the same number of bytes.
 */
ucs_status_ptr_t weft_put_strided_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                      uint64_t remote_addr, size_t remote_count,
                                      ucp_datatype_t remote_datatype, ucp_rkey_h rkey,
                                      const ucp_request_param_t* param);

/** The same for ucp_get_nbx(). */
ucs_status_ptr_t weft_get_strided_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                                      size_t remote_count, ucp_datatype_t remote_datatype,
                                      ucp_rkey_h rkey, const ucp_request_param_t* param);

END_C_DECLS

#endif
