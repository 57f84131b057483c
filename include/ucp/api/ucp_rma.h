/* One-sided operations on a peer's mapped memory: put, get and atomics. */
#ifndef WEFT_UCP_API_UCP_RMA_H
#define WEFT_UCP_API_UCP_RMA_H

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/*
 * `remote_addr` is an address in the peer's process, inside the mapping that `rkey` came from.
 * These operations take effect in any order, unless a fence or a flush separates them.
 */

/**
 * Writes to the peer. Completion means that the buffer may be reused; only a flush shows that
 * the bytes have arrived. Needs UCP_FEATURE_RMA.
 */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t* param);

/** Reads from the peer. Completion means that the bytes are in `buffer`. Needs UCP_FEATURE_RMA. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t* param);

typedef enum {
    UCP_ATOMIC_OP_ADD = 0,
    UCP_ATOMIC_OP_SWAP = 1, /**< Stores the operand. */
    UCP_ATOMIC_OP_CSWAP =
        2, /**< If the word equals the operand, stores the reply buffer's value. */
    UCP_ATOMIC_OP_AND = 3,
    UCP_ATOMIC_OP_OR = 4,
    UCP_ATOMIC_OP_XOR = 5,
    UCP_ATOMIC_OP_LAST = 6
} ucp_atomic_op_t;

/**
 * Atomically updates an aligned word with the operand at `buffer`. `count` is 1, and
 * param->datatype is contiguous, of 4 bytes (UCP_FEATURE_AMO32) or 8 (UCP_FEATURE_AMO64).
 *
 * With param->reply_buffer, the word's old value is there on completion. Without it the operand
 * is copied, and only a flush shows that the update has happened.
 */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t* param);

END_C_DECLS

#endif
