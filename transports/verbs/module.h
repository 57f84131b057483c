/*
 * The interface of libweft_verbs.so, which alone links libibverbs. The calls of the data path are
 * inline in verbs.h and go through the device's own table, so they are not here.
 */

#pragma once

#include <infiniband/verbs.h>

#define WEFT_VERBS_FUNCTIONS(X)                                                                    \
    X(ack_async_event)                                                                             \
    X(ack_cq_events)                                                                               \
    X(alloc_pd)                                                                                    \
    X(close_device)                                                                                \
    X(create_ah)                                                                                   \
    X(create_comp_channel)                                                                         \
    X(create_cq)                                                                                   \
    X(create_qp)                                                                                   \
    X(create_srq)                                                                                  \
    X(dealloc_pd)                                                                                  \
    X(dereg_mr)                                                                                    \
    X(destroy_ah)                                                                                  \
    X(destroy_comp_channel)                                                                        \
    X(destroy_cq)                                                                                  \
    X(destroy_qp)                                                                                  \
    X(destroy_srq)                                                                                 \
    X(event_type_str)                                                                              \
    X(fork_init)                                                                                   \
    X(free_device_list)                                                                            \
    X(get_async_event)                                                                             \
    X(get_cq_event)                                                                                \
    X(get_device_list)                                                                             \
    X(is_fork_initialized)                                                                         \
    X(modify_qp)                                                                                   \
    X(open_device)                                                                                 \
    X(query_device_ex)                                                                             \
    X(query_gid_table)                                                                             \
    X(query_pkey)                                                                                  \
    X(query_qp)                                                                                    \
    X(wc_status_str)

struct weft_verbs {
#define WEFT_VERBS_MEMBER(name)                                                                    \
    __typeof__(&ibv_##name) name; /* NOLINT(bugprone-macro-parentheses) */
    WEFT_VERBS_FUNCTIONS(WEFT_VERBS_MEMBER)
#undef WEFT_VERBS_MEMBER

    /* These two are macros in verbs.h. */
    int (*query_port)(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attributes);
    struct ibv_mr* (*reg_mr)(struct ibv_pd* domain, void* address, size_t length, unsigned access);
};

#define WEFT_VERBS_TABLE "weft_verbs_table"
