#include "transports/verbs/module.h"

static int query_port(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attributes) {
    return ibv_query_port(context, port, attributes);
}

static struct ibv_mr* reg_mr(struct ibv_pd* domain, void* address, size_t length, unsigned access) {
    return ibv_reg_mr(domain, address, length, access);
}

#define ENTRY(name) .name = ibv_##name,

__attribute__((visibility("default"))) const struct weft_verbs weft_verbs_table = {
    .query_port = query_port, .reg_mr = reg_mr, WEFT_VERBS_FUNCTIONS(ENTRY)};
