/* Ordered byte streams between paired endpoints (UCP_FEATURE_STREAM). */
#ifndef WEFT_UCP_API_UCP_STREAM_H
#define WEFT_UCP_API_UCP_STREAM_H

#include <ucp/api/ucp_request.h>

#include <sys/types.h>

BEGIN_C_DECLS

/** Appends to the stream. Completion means that the buffer may be reused. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                     const ucp_request_param_t* param);

/** Options of a receive. */
typedef enum {
    UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /**< Complete only when the buffer is full. */
} ucp_stream_recv_flags_t;

/**
 * Receives the next bytes, and completes as soon as it has some whole elements. The boundaries
 * between sends are not kept. `*length` is the number of bytes only if the call returns NULL.
 */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void* buffer, size_t count, size_t* length,
                                     const ucp_request_param_t* param);

/** ucp_request_check_status() for a stream receive. Sets `*length_p` once it has ended. */
ucs_status_t ucp_stream_recv_request_test(void* request, size_t* length_p);

/**
 * Lends out the next `*length` bytes that have arrived, until ucp_stream_data_release(). Returns
 * a pointer to them, NULL if there are none, or an error.
 */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t* length);

/** Gives back what ucp_stream_recv_data_nb() lent. */
void ucp_stream_data_release(ucp_ep_h ep, void* data);

/** An endpoint with bytes waiting. */
typedef struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void* user_data; /**< As given to ucp_ep_create(). */
    unsigned flags;  /**< None are defined. */
    uint8_t reserved[16];
} ucp_stream_poll_ep_t;

/**
 * Lists up to `max_eps` endpoints that have bytes waiting. Returns how many, or a negative
 * ucs_status_t. Makes no progress. Pass 0 for `flags`.
 */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t* poll_eps, size_t max_eps,
                               unsigned flags);

END_C_DECLS

#endif
