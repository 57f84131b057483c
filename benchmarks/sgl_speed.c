/*
 * Puts and gets of 4096 scattered pieces, each followed by a flush, as NIXL moves a KV cache.
 *
 *     sgl_speed list|each
 *
 * `list` makes one call with UCP_DATATYPE_SGL, and `each` one call for each piece. It prints the
 * microseconds of each case. A case that the library refuses or gets wrong is left out.
 */

#include "pair.h"

enum { pieces = 4096, longest = 16384, gap = 64, span = pieces * (longest + gap) };

static ucp_ep_h ep;
static int is_put, is_listed, is_refused;
static void* buffers[pieces];
static size_t lengths[pieces];
static uint64_t addresses[pieces];
static ucp_mem_h mappings[pieces];
static ucp_rkey_h keys[pieces];

static void progress(void) {
    ucp_worker_progress(worker);
}

static void post_list(void) {
    ucp_dt_local_sgl_t local = {.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                                              UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                                              UCP_DT_LOCAL_SGL_FIELD_MEMHS,
                                .buffers = buffers,
                                .lengths = lengths,
                                .memhs = mappings};
    const ucp_dt_remote_sgl_t remote = {UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                                            UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                                            UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                        addresses, lengths, keys};
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                        UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT,
        .datatype = ucp_dt_make_sgl(),
        .remote_datatype = ucp_dt_make_sgl(),
        .remote = &remote,
        .remote_count = pieces};
    void* request =
        is_put ? ucp_put_nbx(ep, &local, pieces, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param)
               : ucp_get_nbx(ep, &local, pieces, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param);
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        progress();
    is_refused = UCS_PTR_IS_ERR(request) ||
                 (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) != UCS_OK);
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

static void post_each(void) {
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_MEMH | UCP_OP_ATTR_FLAG_MULTI_SEND, .memh = mappings[0]};
    for (size_t i = 0; i < pieces; ++i) {
        void* request =
            is_put ? ucp_put_nbx(ep, buffers[i], lengths[i], addresses[i], keys[i], &param)
                   : ucp_get_nbx(ep, buffers[i], lengths[i], addresses[i], keys[i], &param);
        check(!UCS_PTR_IS_ERR(request), "post a piece");
        if (request != NULL)
            ucp_request_free(request);
    }
}

static void step(void) {
    is_listed ? post_list() : post_each();
    finish(ucp_ep_flush_nbx(ep, &defaults));
}

static double own_time(double seconds) {
    return seconds;
}

static void fill(int value) {
    for (size_t i = 0; i < pieces; ++i)
        memset(buffers[i], value, lengths[i]);
}

/* Whether this way of posting moves every piece. The opposite direction goes piece by piece. */
static int works(void) {
    static int value;
    const int put = is_put, listed = is_listed;
    fill(++value);
    is_put = 1, is_listed = listed && put;
    step();
    fill(0);
    is_put = 0, is_listed = listed && !put;
    step();
    is_put = put, is_listed = listed;
    for (size_t i = 0; i < pieces; ++i)
        if (is_refused || ((unsigned char*)buffers[i])[lengths[i] - 1] != value)
            return 0;
    return 1;
}

static void run_cases(char* memory, uint64_t remote) {
    for (size_t length = 64; length <= longest; length *= length < 1024 ? 16 : 4) {
        for (size_t i = 0; i < pieces; ++i) {
            buffers[i] = memory + i * (length + gap);
            lengths[i] = length;
            addresses[i] = remote + i * 1237 % pieces * (length + gap);
        }
        char name[32];
        snprintf(name, sizeof name, "%s_%05zu", is_put ? "put" : "get", length);
        is_refused = 0;
        if (works())
            report(name, seconds_per(step, own_time) * 1e6, "us");
    }
}

int main(int argc, char** argv) {
    is_listed = argc == 2 && strcmp(argv[1], "list") == 0;
    check(is_listed || (argc == 2 && strcmp(argv[1], "each") == 0), "read `list` or `each`");
    ucp_context_h context = NULL;
    ep = start_pair_with(UCP_FEATURE_RMA, &context);
    while_waiting = progress;

    char* memory = calloc(1, span);
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                         .address = memory,
                                         .length = span};
    void* packed = NULL;
    size_t size = 0;
    char theirs[4096];
    uint64_t remote = 0;
    check(memory != NULL && ucp_mem_map(context, &params, &mappings[0]) == UCS_OK &&
              ucp_rkey_pack(context, mappings[0], &packed, &size) == UCS_OK,
          "map memory");
    trade(&memory, sizeof memory, &remote, sizeof remote);
    trade(packed, size, theirs, sizeof theirs);
    check(ucp_ep_rkey_unpack(ep, theirs, &keys[0]) == UCS_OK, "unpack the key");
    for (size_t i = 1; i < pieces; ++i)
        mappings[i] = mappings[0], keys[i] = keys[0];

    for (is_put = 1; rank == 0 && is_put >= 0; --is_put)
        run_cases(memory, remote);
    trade(&size, sizeof size, &size, sizeof size);
    return join_pair();
}
