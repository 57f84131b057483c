/*
 * How late the last message of a burst arrives when its sender goes off to compute.
 *
 * Two processes, each pinned to a CPU. The sender posts a burst of 8-byte messages and then spins
 * for 5 ms without calling the library, so any thread of the library's must preempt it. The delay
 * runs from the posting of the last message to its receipt.
 *
 *     WEFT_TLS=tcp burst_delay [MESSAGES_PER_BURST [BURSTS]]
 */

#include "pair.h"

static void send_bursts(ucp_ep_h ep, long size, long bursts) {
    double* stamps = calloc(size, sizeof *stamps);
    void** requests = calloc(size, sizeof *requests);
    check(stamps && requests, "allocate");
    for (long burst = 0; burst < bursts; ++burst) {
        finish(ucp_tag_recv_nbx(worker, NULL, 0, 0, 0, &defaults));
        for (long i = 0; i < size; ++i) {
            stamps[i] = now();
            requests[i] = ucp_tag_send_nbx(ep, &stamps[i], sizeof *stamps, 0, &defaults);
        }
        while (now() < stamps[size - 1] + 5e-3) {
        }
        for (long i = 0; i < size; ++i)
            finish(requests[i]);
    }
    free(requests);
    free(stamps);
}

static void time_bursts(ucp_ep_h ep, long size, long bursts) {
    double* delays = calloc(bursts, sizeof *delays);
    check(delays != NULL, "allocate");
    for (long burst = 0; burst < bursts; ++burst) {
        double stamp = 0;
        finish(ucp_tag_send_nbx(ep, NULL, 0, 0, &defaults));
        for (long i = 0; i < size; ++i)
            finish(ucp_tag_recv_nbx(worker, &stamp, sizeof stamp, 0, 0, &defaults));
        delays[burst] = (now() - stamp) * 1e6;
    }
    qsort(delays, bursts, sizeof *delays, by_value);
    printf("the last of %ld messages: median %.0f us, 99th percentile %.0f us, worst %.0f us\n",
           size, delays[bursts / 2], delays[bursts * 99 / 100], delays[bursts - 1]);
    free(delays);
}

int main(int argc, char** argv) {
    const long size = argc > 1 ? strtol(argv[1], NULL, 10) : 64;
    const long bursts = argc > 2 ? strtol(argv[2], NULL, 10) : 1000;
    check(size > 0 && bursts > 0, "read the arguments: give two positive numbers");
    ucp_ep_h ep = start_pair();
    if (rank == 1) {
        send_bursts(ep, size, bursts);
        return 0;
    }
    time_bursts(ep, size, bursts);
    return join_pair();
}
