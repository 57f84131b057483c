/*
 * Whether the time per message depends on how much else a worker has: posted receives, unexpected
 * messages or idle endpoints. Two workers in one thread exchange 8 bytes beside those. Each line
 * has the median nanoseconds with few and with many, and their ratio.
 */

#include "pair.h"

#include <stdint.h>

enum { ROUNDS = 9, MOST_PEERS = 500, MOST_WAITING = 1000000 };

static ucp_context_h context;
static ucp_worker_h sender; /* `worker` receives. */
static ucp_ep_h ep;
static uint64_t word;

static ucp_worker_h make_worker(void) {
    ucp_worker_h made = NULL;
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &made) == UCS_OK, "make a worker");
    return made;
}

static ucp_ep_h connect_to(ucp_worker_h from, ucp_worker_h to) {
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(to, &attr) == UCS_OK, "get an address");
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = attr.address};
    ucp_ep_h made = NULL;
    check(ucp_ep_create(from, &params, &made) == UCS_OK, "connect");
    ucp_worker_release_address(to, attr.address);
    return made;
}

static void await(ucs_status_ptr_t request) {
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(sender);
        ucp_worker_progress(worker);
    }
    finish(request);
}

static ucs_status_ptr_t post_receive(ucp_tag_t tag) {
    return ucp_tag_recv_nbx(worker, &word, sizeof word, tag, UINT32_MAX, &defaults);
}

static void send_word(ucp_tag_t tag) {
    await(ucp_tag_send_nbx(ep, &word, sizeof word, tag, &defaults));
}

/* Each adds the nth of its kind. */

static void add_receive(long n) {
    ucs_status_ptr_t request = post_receive((ucp_tag_t)n);
    check(UCS_PTR_IS_PTR(request), "post a receive");
    ucp_request_free(request);
}

static void add_message(long n) {
    send_word((ucp_tag_t)n);
    ucp_worker_progress(worker);
}

static void add_endpoint(long n) {
    static ucp_worker_h peers[MOST_PEERS];
    if (peers[n % MOST_PEERS] == NULL)
        peers[n % MOST_PEERS] = make_worker();
    connect_to(n / MOST_PEERS % 2 == 0 ? worker : sender, peers[n % MOST_PEERS]);
}

static int ascending(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Tags follow one another, as a program's do, and none is that of what waits. */
static double nanoseconds_per_message(int unexpected) {
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; ++round) {
        const double start = now();
        long count = 0;
        for (; count % 64 != 0 || now() - start < 0.1; ++count) {
            const ucp_tag_t tag = MOST_WAITING + (ucp_tag_t)count % 1000;
            ucs_status_ptr_t request = unexpected ? NULL : post_receive(tag);
            send_word(tag);
            ucp_worker_progress(worker);
            await(unexpected ? post_receive(tag) : request);
        }
        times[round] = (now() - start) / (double)count * 1e9;
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static void compare(const char* name, void (*add)(long), long few, long many) {
    worker = make_worker();
    sender = make_worker();
    ep = connect_to(sender, worker);
    double times[2];
    for (long step = 0, n = 0; step < 2; ++step) {
        while (n < (step == 0 ? few : many))
            add(n++);
        times[step] = nanoseconds_per_message(add == add_message);
    }
    printf("%-20s %7ld: %6.1f ns  %7ld: %6.1f ns  ratio %.2f\n", name, few, times[0], many,
           times[1], times[1] / times[0]);
    ucp_worker_destroy(sender);
    ucp_worker_destroy(worker);
}

int main(void) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    check(ucp_init(&params, NULL, &context) == UCS_OK, "start");
    compare("posted receives", add_receive, 10000, MOST_WAITING);
    compare("unexpected messages", add_message, 10000, MOST_WAITING);
    compare("idle endpoints", add_endpoint, 10, 10000);
    return 0;
}
