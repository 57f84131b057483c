/*
 * Additions to UCP for runtimes that manage their own members, as Weft's teams do: signals, and
 * ways to cut a live peer off. They follow the thread mode of the worker concerned.
 */
#ifndef WEFT_WEFT_RUNTIME_H
#define WEFT_WEFT_RUNTIME_H

#include <ucp/api/ucp.h>

#include <stdint.h>

BEGIN_C_DECLS

/**
 * No worker address or packed key is longer. UCP reads both without a length, so pad one that comes
 * from an untrusted source to this size.
 */
#define WEFT_MAX_ADDRESS_SIZE 4096
#define WEFT_MAX_RKEY_SIZE 1024

/* Settings */

/** The settings that a layer above UCP follows too. */
typedef struct weft_settings {
    int shared_memory;            /**< Nonzero if WEFT_TLS allows it. */
    int yield;                    /**< WEFT_YIELD: 1, 0, or -1 for auto. */
    int proto_info;               /**< WEFT_PROTO_INFO */
    unsigned collective_segments; /**< WEFT_COLL_MAX_SEGMENTS */
} weft_settings_t;

ucs_status_t weft_config_query(const ucp_config_t* config, weft_settings_t* settings);

/* Atomics and signals */

enum weft_atomic_flags {
    /** The target sees it only after the earlier puts to that peer. Other peers are not fenced. */
    WEFT_ATOMIC_FENCED = UCS_BIT(0)
};

typedef struct weft_atomic {
    ucp_atomic_op_t op;
    uint32_t size;    /**< Of the word: 4 or 8. */
    uint64_t value;   /**< The operand. UCP_ATOMIC_OP_CSWAP stores it. */
    uint64_t compare; /**< Only for UCP_ATOMIC_OP_CSWAP. */
    void* result;     /**< Gets the old value, in memory of any type. May be null. */
    uint32_t flags;   /**< Bits of enum weft_atomic_flags. */
} weft_atomic_t;

/**
 * As ucp_atomic_op_nbx(), but an atomic without a result completes only once it has been sent, so
 * it needs no further progress from the caller. `atomic` is copied.
 */
ucs_status_ptr_t weft_atomic_nbx(ucp_ep_h ep, const weft_atomic_t* atomic, uint64_t remote_addr,
                                 ucp_rkey_h rkey, const ucp_request_param_t* param);

/* Endpoints */

enum weft_ep_flags {
    /** Messages to the peer go through shared memory, and keys may map its memory. */
    WEFT_EP_SHARED_MEMORY = UCS_BIT(0),
    /** The peer has not failed, and puts and gets between the two go by RDMA. */
    WEFT_EP_RDMA = UCS_BIT(1),
    /** A transport still has a connection to the peer. That may outlast a revocation. */
    WEFT_EP_CONNECTED = UCS_BIT(2),
    /** A flush would have something to wait for, or an operation's error to report. */
    WEFT_EP_UNFLUSHED = UCS_BIT(3),
    /** In place of WEFT_EP_RDMA: they go by a module's remote memory, which no revocation stops. */
    WEFT_EP_IRREVOCABLE = UCS_BIT(4)
};

/** The bits of enum weft_ep_flags that hold now. */
unsigned weft_ep_query_flags(ucp_ep_h ep);

/**
 * UCS_OK, or why the endpoint's peer has failed. It begins to connect if that has not happened,
 * since on a network only a connection tells of a death.
 */
ucs_status_t weft_ep_check(ucp_ep_h ep);

typedef enum weft_cancel_scope {
    WEFT_CANCEL_ENDPOINT = 0, /**< What was posted on the endpoint. */
    WEFT_CANCEL_PEER = 1      /**< All work with its peer, receives that it has matched included. */
} weft_cancel_scope_t;

/** Ends requests inside the call, with `status`, which is an error. The endpoint stays usable. */
void weft_ep_cancel(ucp_ep_h ep, weft_cancel_scope_t scope, ucs_status_t status);

/**
 * Ends one request of any kind with UCS_ERR_CANCELED, a send too. Only a receive whose eager
 * fragments are arriving goes on, until its sender has finished, cancelled or failed.
 */
void weft_request_abort(void* request);

/**
 * Fails the peer with UCS_ERR_CANCELED and hangs up on it, now and whenever it connects to a worker
 * of this context again. Its RDMA stops once WEFT_EP_CONNECTED has cleared. Its loads, stores and
 * single copies on this host can't be stopped. The caller must still close the endpoint.
 */
ucs_status_t weft_ep_revoke(ucp_ep_h ep);

/** Drops the unexpected messages that have exactly this tag. Their senders are not told. */
void weft_tag_discard(ucp_worker_h worker, ucp_tag_t tag);

/* Memory */

/** Nonzero if Weft takes a buffer without a memory type at this address for host memory. */
int weft_is_host_memory(const void* address);

/** Nonzero if the memory was allocated so that peers on this host can use ucp_rkey_ptr() on it. */
int weft_mem_is_shared(ucp_mem_h memh);

/** As ucp_ep_rkey_unpack(), but every access with the key is a message that the peer checks. */
ucs_status_t weft_ep_rkey_unpack_indirect(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p);

END_C_DECLS

#endif
