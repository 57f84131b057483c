/*
 * Passes short tagged messages between two workers of one thread, for count_rdma. Callgrind counts
 * only inside `counted`, from `begin_case` to `end_case`. Each case prints its name and
 * the number of operations that were counted.
 */

#include "processes.h"

#include <ucp/api/ucp.h>

enum { WINDOW = 32, OPERATIONS = 32 * WINDOW, LONGEST = 2048 };

static const ucp_request_param_t defaults;
static ucp_context_h context;
static ucp_worker_h workers[2];
static ucp_ep_h eps[2]; /* of each worker, to the other */
static char data[LONGEST];
static size_t size;
static int sender;
static void* requests[2 * WINDOW];
static int open_requests;

static void keep(void* request) {
    check(!UCS_PTR_IS_ERR(request), "pass a message");
    if (request != NULL)
        requests[open_requests++] = request;
}

static void send_one(void) {
    keep(ucp_tag_send_nbx(eps[sender], data, size, 0, &defaults));
}

static void post_receive(void) {
    keep(ucp_tag_recv_nbx(workers[!sender], data, size, 0, 0, &defaults));
}

static void poll_receiver(void) {
    ucp_worker_progress(workers[!sender]);
}

/* The emulated device has usually delivered a message when its send returns. */
static void finish_all(void) {
    poll_receiver();
    for (; open_requests != 0; ucp_request_free(requests[--open_requests])) {
        while (ucp_request_check_status(requests[open_requests - 1]) == UCS_INPROGRESS) {
            ucp_worker_progress(workers[sender]);
            poll_receiver();
        }
    }
}

static void ping(void) {
    post_receive();
    send_one();
    finish_all();
    sender = !sender;
}

static void burst(void) {
    for (int i = 0; i < WINDOW; ++i)
        post_receive();
    for (int i = 0; i < WINDOW; ++i)
        send_one();
    finish_all();
    sender = !sender;
}

static void finish_ping(void) {
    post_receive();
    finish_all();
    sender = !sender;
}

void counted(void (*step)(void));
void begin_case(const char* name);
void end_case(void);

/* Called through these, the three are neither inlined nor renamed. */
static void (*const volatile call_counted)(void (*)(void)) = counted;
static void (*const volatile call_begin_case)(const char*) = begin_case;
static void (*const volatile call_end_case)(void) = end_case;

void counted(void (*step)(void)) {
    step();
    __asm__ volatile(""); /* A tail call would leave the function. */
}

void begin_case(const char* name) {
    printf("%s ", name);
}

void end_case(void) {
    printf("%d\n", OPERATIONS);
}

static const struct {
    const char* name;
    size_t size;
    void (*step)(void);
    void (*then)(void); /* not counted */
    int operations;     /* in one step */
} cases[] = {
    {"ping_8", 8, ping, NULL, 1},
    {"burst_8", 8, burst, NULL, WINDOW},
    {"ping_2k", LONGEST, ping, NULL, 1},
    {"empty_poll", 0, poll_receiver, NULL, 1},
    /* These come last, since callgrind would add their uncounted calls to a later case's. */
    {"send_8", 8, send_one, finish_ping, 1},
    {"send_2k", LONGEST, send_one, finish_ping, 1},
};

static void connect_workers(void) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    check(ucp_init(&params, NULL, &context) == UCS_OK, "start");
    for (int i = 0; i < 2; ++i)
        check(ucp_worker_create(context, &worker_params, &workers[i]) == UCS_OK, "start");
    for (int i = 0; i < 2; ++i) {
        ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
        check(ucp_worker_query(workers[!i], &attr) == UCS_OK, "get an address");
        const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                           .address = attr.address};
        check(ucp_ep_create(workers[i], &ep_params, &eps[i]) == UCS_OK, "connect");
    }
}

int main(void) {
    connect_workers();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
        size = cases[i].size;
        for (int warm_up = 0; warm_up < 4; ++warm_up)
            burst(), ping();
        call_begin_case(cases[i].name);
        for (int done = 0; done < OPERATIONS; done += cases[i].operations) {
            call_counted(cases[i].step);
            if (cases[i].then != NULL)
                cases[i].then();
        }
        call_end_case();
    }
    for (int i = 0; i < 2; ++i)
        ucp_worker_destroy(workers[i]);
    ucp_cleanup(context);
    return 0;
}
