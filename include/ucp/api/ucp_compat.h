/* The older calls of the UCP API, which MPI libraries still use. */
#ifndef WEFT_UCP_API_UCP_COMPAT_H
#define WEFT_UCP_API_UCP_COMPAT_H

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/*
 * Unless it says otherwise, a call whose name ends in _nb behaves as its _nbx form does, with the
 * datatype, callback and flags as arguments: it returns NULL without a callback, an error, or a
 * request whose callback has not run yet.
 */

/* Requests */

/** Takes a request from the worker's pool, to pass as a caller-owned one. NULL on failure. */
void* ucp_request_alloc(ucp_worker_h worker);

/** Like ucp_request_free(), except that a pending request's callback still runs. */
void ucp_request_release(void* request);

/** Non-zero once the operation has ended, with any status. */
int ucp_request_is_completed(void* request);

/** ucp_request_check_status(), which also fills in `info` for a tagged receive that has ended. */
ucs_status_t ucp_request_test(void* request, ucp_tag_recv_info_t* info);

/* Workers */

/** Gives the worker's address. The caller frees it with ucp_worker_release_address(). */
ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t** address_p,
                                    size_t* address_length_p);

/** See ucp_worker_flush_nbx(). Pass 0 for `flags`. */
ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags, ucp_send_callback_t cb);

/** Flushes the worker, making progress until that is done. */
ucs_status_t ucp_worker_flush(ucp_worker_h worker);

/* Endpoints */

enum ucp_ep_close_mode {
    UCP_EP_CLOSE_MODE_FORCE = 0, /**< End outstanding operations as cancelled. */
    UCP_EP_CLOSE_MODE_FLUSH = 1  /**< Deliver them first. */
};

/** See ucp_ep_close_nbx(). `mode` is an enum ucp_ep_close_mode. The request has no callback. */
ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode);

/** ucp_ep_close_nb() with UCP_EP_CLOSE_MODE_FLUSH. */
ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep);

/** The same, making progress until the endpoint is closed. */
void ucp_ep_destroy(ucp_ep_h ep);

/** See ucp_ep_flush_nbx(). Pass 0 for `flags`. */
ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned flags, ucp_send_callback_t cb);

/** Flushes the endpoint, making progress until that is done. */
ucs_status_t ucp_ep_flush(ucp_ep_h ep);

/** Changes an endpoint's error handler or user data. Its peer and error mode are fixed. */
ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t* params);

/* Tagged messages */

/** See ucp_tag_send_nbx(). */
ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb);

/** Sends with a caller-owned request. Returns UCS_OK, an error, or UCS_INPROGRESS: poll `req`. */
ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void* buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void* req);

/** See ucp_tag_send_sync_nbx(). */
ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb);

/** See ucp_tag_recv_nbx(). Never returns NULL: `cb` may run before the request is returned. */
ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb);

/** Posts a receive with a caller-owned request. Poll `req` with ucp_tag_recv_request_test(). */
ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void* buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                              void* req);

/** See ucp_tag_msg_recv_nbx(). Never returns NULL: `cb` may run before the request is returned. */
ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb);

/* Active messages */

/** Sets the handler for `id`; NULL removes it. `flags` takes bits of enum ucp_am_cb_flags. */
ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void* arg, uint32_t flags);

/** ucp_am_send_nbx() without a header. `flags` takes bits of enum ucp_send_am_flags. */
ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void* buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags);

/* Streams */

/** See ucp_stream_send_nbx(). Pass 0 for `flags`. */
ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb,
                                    unsigned flags);

/** See ucp_stream_recv_nbx(). `flags` takes bits of ucp_stream_recv_flags_t. */
ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void* buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t* length, unsigned flags);

/* Keys */

/** See ucp_memh_pack(). Free the bytes with ucp_rkey_buffer_release(). */
ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memh, void** rkey_buffer_p,
                           size_t* size_p);

/** Frees what ucp_rkey_pack() gave. */
void ucp_rkey_buffer_release(void* rkey_buffer);

/* Put and get. Lengths are in bytes. */

/** See ucp_put_nbx(). */
ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb);

/** See ucp_get_nbx(). */
ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb);

/** A put without a request. UCS_OK: the buffer may be reused. UCS_INPROGRESS: after a flush. */
ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey);

/** A get without a request. UCS_OK: the bytes are there. UCS_INPROGRESS: after a flush. */
ucs_status_t ucp_get_nbi(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey);

/** Puts, making progress until the buffer may be reused. */
ucs_status_t ucp_put(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey);

/** Gets, making progress until the bytes are there. */
ucs_status_t ucp_get(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey);

/* Atomics. `op_size` is 4 or 8, and the remote word is aligned to its size. */

typedef enum {
    UCP_ATOMIC_POST_OP_ADD = 0,
    UCP_ATOMIC_POST_OP_AND = 1,
    UCP_ATOMIC_POST_OP_OR = 2,
    UCP_ATOMIC_POST_OP_XOR = 3,
    UCP_ATOMIC_POST_OP_LAST = 4
} ucp_atomic_post_op_t;

/** Starts an update that fetches nothing. Returns UCS_OK even if it is only queued. */
ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value,
                             size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey);

typedef enum {
    UCP_ATOMIC_FETCH_OP_FADD = 0,
    UCP_ATOMIC_FETCH_OP_SWAP = 1,
    UCP_ATOMIC_FETCH_OP_CSWAP = 2, /**< If the word equals `value`, stores what `*result` held. */
    UCP_ATOMIC_FETCH_OP_FAND = 3,
    UCP_ATOMIC_FETCH_OP_FOR = 4,
    UCP_ATOMIC_FETCH_OP_FXOR = 5,
    UCP_ATOMIC_FETCH_OP_LAST = 6
} ucp_atomic_fetch_op_t;

/** Updates a word. On completion its old value is in `*result`. */
ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                     void* result, size_t op_size, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb);

/** Adds to a word. Only a flush shows that it has happened. */
ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey);
ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey);

/** Adds to a word, making progress until its old value is in `*result`. */
ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t* result);
ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t* result);

/** Replaces a word, making progress until its old value is in `*result`. */
ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t* result);
ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t* result);

/** Replaces a word that equals `compare`, making progress until its old value is in `*result`. */
ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint32_t* result);
ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint64_t* result);

END_C_DECLS

#endif
