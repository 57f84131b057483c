/*
 * Latency and bandwidth of tagged messages between two processes, each pinned to a CPU. Each case
 * runs for a quarter of a second to warm up and as long again to be timed, and prints its name, its
 * unit and its figure.
 *
 *     tag_speed [PATTERN_OF_CASES]
 *     tag_speed --latency BYTES
 */

#include "pair.h"

#include <fnmatch.h>
#include <string.h>

enum { WINDOW = 32, LARGEST = 1 << 20 };

static ucp_ep_h ep;
static char* out;
static char* in;
static int leads;

static void send_one(const void* data, size_t size) {
    finish(ucp_tag_send_nbx(ep, data, size, 0, &defaults));
}

static void receive_one(void* data, size_t size) {
    finish(ucp_tag_recv_nbx(worker, data, size, 0, 0, &defaults));
}

static void round_trip(size_t size) {
    if (leads)
        send_one(out, size);
    receive_one(in, size);
    if (!leads)
        send_one(out, size);
}

/* A window of sends without waiting, which the receiver answers when it has them all. */
static void burst(size_t size) {
    void* requests[WINDOW];
    for (int i = 0; i < WINDOW; ++i)
        requests[i] = leads ? ucp_tag_send_nbx(ep, out, size, 0, &defaults)
                            : ucp_tag_recv_nbx(worker, in, size, 0, 0, &defaults);
    for (int i = 0; i < WINDOW; ++i)
        finish(requests[i]);
    if (leads)
        receive_one(NULL, 0);
    else
        send_one(NULL, 0);
}

/* Seconds for one step. The count doubles until it takes long enough, and then runs again. */
static double time_of(void (*step)(size_t), size_t size) {
    step(size);
    double seconds = 0;
    for (long count = 1, warm = 0;; count *= warm ? 1 : 2) {
        const double start = now();
        for (long i = 0; i < count; ++i)
            step(size);
        seconds = now() - start;
        if (warm)
            return seconds / (double)count;
        warm = seconds >= 0.25;
        if (leads)
            send_one(&warm, sizeof warm);
        else
            receive_one(&warm, sizeof warm);
    }
}

struct test_case {
    const char* name;
    const char* unit;
    size_t size;
};

static const struct test_case cases[] = {
    {"latency_8", "us", 8},
    {"latency_2k", "us", 2 << 10},
    {"latency_16k", "us", 16 << 10},
    {"latency_256k", "us", 256 << 10},
    {"latency_1m", "us", LARGEST},
    {"rate_8", "k/s", 8},
    {"bandwidth_64k", "MB/s", 64 << 10},
    {"bandwidth_1m", "MB/s", LARGEST},
};

static double measure(const struct test_case* test) {
    if (strcmp(test->unit, "us") == 0)
        return time_of(round_trip, test->size) / 2 * 1e6;
    const double rate = WINDOW / time_of(burst, test->size);
    return strcmp(test->unit, "k/s") == 0 ? rate / 1e3 : rate * (double)test->size / 1e6;
}

static void poll_once(void) {
    ucp_worker_progress(worker);
}

int main(int argc, char** argv) {
    ep = start_pair();
    leads = rank == 0;
    const int is_one_size = argc == 3 && strcmp(argv[1], "--latency") == 0;
    const struct test_case chosen = {"latency", "us", is_one_size ? strtoul(argv[2], NULL, 10) : 0};
    const struct test_case* tests = is_one_size ? &chosen : cases;
    const size_t count = is_one_size ? 1 : sizeof cases / sizeof *cases;
    const char* pattern = argc == 2 ? argv[1] : "*";
    const size_t room = chosen.size > LARGEST ? chosen.size : LARGEST;
    out = malloc(room);
    in = malloc(room);
    check(out && in, "allocate");
    memset(out, 1, room);
    memset(in, 1, room);
    for (size_t i = 0; i < count; ++i) {
        if (fnmatch(pattern, tests[i].name, 0) != 0)
            continue;
        const double figure = measure(&tests[i]);
        if (leads)
            printf("%s %s %.3f\n", tests[i].name, tests[i].unit, figure);
    }
    // Each process outlives the other's last send, and its acknowledgement.
    finish(ucp_worker_flush_nbx(worker, &defaults));
    while_waiting = poll_once;
    parents_time(0);
    return join_pair();
}
