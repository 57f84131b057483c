/* Many transfers in flight at once, in both directions, so that rings and pools run full. */

#include "harness.h"

#include <stdlib.h>

typedef struct {
    const char* name;
    int count; /* messages to each peer */
    int smallest, spread;
    bool to_everyone; /* or else to the partner */
} Load;

static const Load loads[] = {
    {"large messages", 40, 100 * KIB, 600 * KIB, false},
    {"middling messages", 400, 2 * KIB, 40 * KIB, false},
    {"small messages", 5000, 0, 300, false},
    {"messages to everyone", 8, 0, 200 * KIB, true},
};

typedef struct {
    uint8_t *out, *in;
    int peer, tag, size;
} Exchange;

static int first_serial;

static int serial_of(const Exchange* exchange, int receiver) {
    return first_serial + exchange->tag * ranks + receiver;
}

/* In the reverse of the sending order, so that no transfer may wait for an earlier one. */
static void post_receives(const Exchange* exchanges, int count, MPI_Request* requests) {
    for (int i = count - 1; i >= 0; --i) {
        const Exchange* e = &exchanges[i];
        MPI_Irecv(e->in, e->size, MPI_BYTE, e->peer, e->tag, MPI_COMM_WORLD, &requests[i]);
    }
}

static void run(const Load* load, bool expected) {
    describe("%s, %s", load->name, expected ? "expected" : "unexpected");
    const int peers = load->to_everyone ? ranks : 1;
    const int count = load->count * peers;
    Exchange* exchanges = calloc(count, sizeof(Exchange));
    MPI_Request* sends = calloc(count, sizeof(MPI_Request));
    MPI_Request* receives = calloc(count, sizeof(MPI_Request));
    CHECK(exchanges && sends && receives);

    for (int i = 0; i < count; ++i) {
        Exchange* e = &exchanges[i];
        e->peer = load->to_everyone ? (rank + i) % ranks : partner;
        e->tag = i / peers;
        e->size = load->smallest + (int)(e->tag * 2654435761U % load->spread);
        e->out = message_new(e->size, serial_of(e, e->peer));
        e->in = buffer_new(e->size);
    }

    if (expected) {
        post_receives(exchanges, count, receives);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < count; ++i) {
        const Exchange* e = &exchanges[i];
        (e->tag % 7 == 3 ? MPI_Issend : MPI_Isend)(e->out, e->size, MPI_BYTE, e->peer, e->tag,
                                                   MPI_COMM_WORLD, &sends[i]);
    }
    if (!expected) {
        for (int i = count - peers; i < count; ++i)
            MPI_Probe(exchanges[i].peer, exchanges[i].tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        post_receives(exchanges, count, receives);
    }

    for (int i = 0; i < count; ++i) {
        const Exchange* e = &exchanges[i];
        MPI_Status status;
        MPI_Wait(&receives[i], &status);
        check_status(&status, e->peer, e->tag, e->size);
        check_message(e->in, e->size, e->peer, serial_of(e, rank));
        buffer_free(e->in, e->size);
    }
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; ++i)
        message_free(exchanges[i].out, exchanges[i].size,
                     serial_of(&exchanges[i], exchanges[i].peer));

    free(receives);
    free(sends);
    free(exchanges);
    first_serial += load->count * ranks;
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(loads); ++i) {
        run(&loads[i], true);
        run(&loads[i], false);
    }
    return test_end();
}
