/* The less travelled ends of a request: truncation, cancelling, probing and freeing early. */

#include "harness.h"

#include <string.h>

enum { TAG = 9 };

static const int sizes[] = {0, 1, 40, 1000, 9000, 70 * KIB + 1, 2 * MIB + 3};

static bool sending;
static int serial;

static void send_message(int size, int number) {
    uint8_t* out = message_new(size, number);
    MPI_Send(out, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD);
    message_free(out, size, number);
}

static void receive_message(int size, int number) {
    uint8_t* in = buffer_new(size);
    MPI_Status status;
    MPI_Recv(in, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &status);
    check_status(&status, partner, TAG, size);
    check_message(in, size, partner, number);
    buffer_free(in, size);
}

static bool was_cancelled(MPI_Request* request, MPI_Status* status) {
    int cancelled;
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

/* Nothing past the short buffer is written, the sender succeeds, and the next message is whole. */
static void truncate_to(int size, int room, bool expected) {
    if (sending) {
        await_token(partner);
        send_message(size, serial);
        send_message(size, serial + 1);
        return;
    }
    uint8_t* in = buffer_new(size);
    MPI_Status status;
    int error;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (expected) {
        MPI_Request request;
        MPI_Irecv(in, room, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
        send_token(partner);
        error = MPI_Wait(&request, &status);
    } else {
        send_token(partner);
        MPI_Probe(partner, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        error = MPI_Recv(in, room, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &status);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK(error == MPI_ERR_TRUNCATE);
    receive_message(size, serial + 1);
    check_untouched(in + room, size - room);
    buffer_free(in, size);
}

static void truncation(int size) {
    const int rooms[] = {0, size / 2, size - 1};
    for (int i = 0; size > 0 && i < LENGTH(rooms); ++i) {
        truncate_to(size, rooms[i], true);
        truncate_to(size, rooms[i], false);
    }
}

/* A cancelled receive, posted ahead of a live one, takes no message. */
static void cancel_receive(int size) {
    if (sending) {
        await_token(partner);
        send_message(size, serial);
        return;
    }
    uint8_t* in = buffer_new(size);
    MPI_Request exact, wildcard;
    MPI_Status status;
    MPI_Irecv(in, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &exact);
    MPI_Irecv(in, size, MPI_BYTE, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &wildcard);
    MPI_Cancel(&wildcard);
    MPI_Cancel(&exact);
    CHECK(was_cancelled(&exact, &status));
    CHECK(was_cancelled(&wildcard, &status));
    send_token(partner);
    receive_message(size, serial);
    check_untouched(in, size);
    buffer_free(in, size);
}

/* A receive that has met its message is cancelled in vain, or else leaves the message there. */
static void cancel_matched_receive(int size) {
    if (sending) {
        send_message(size, serial);
        return;
    }
    uint8_t* in = buffer_new(size);
    MPI_Request request;
    MPI_Status status;
    MPI_Probe(partner, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(in, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    if (was_cancelled(&request, &status)) {
        check_untouched(in, size);
        receive_message(size, serial);
    } else {
        check_status(&status, partner, TAG, size);
        check_message(in, size, partner, serial);
    }
    buffer_free(in, size);
}

/* A cancelled send arrives whole or not at all, and the sender is told which. */
static void cancel_send(int size) {
    uint8_t* data = sending ? message_new(size, serial) : buffer_new(size);
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    if (sending) {
        MPI_Isend(data, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
        MPI_Cancel(&request);
        send_token(partner);
        cancelled = was_cancelled(&request, &status);
        MPI_Send(&cancelled, 1, MPI_INT, partner, TAG + 1, MPI_COMM_WORLD);
        await_token(partner);
    } else {
        await_token(partner);
        MPI_Irecv(data, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
        MPI_Recv(&cancelled, 1, MPI_INT, partner, TAG + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (cancelled)
            MPI_Cancel(&request);
        CHECK(was_cancelled(&request, &status) == cancelled);
        if (!cancelled)
            check_message(data, size, partner, serial);
        send_token(partner);
    }
    buffer_free(data, size);
}

/* A probe sees nothing before the send, and the same message however often it looks. */
static void probe(int size) {
    if (sending) {
        await_token(partner);
        send_message(size, serial);
        return;
    }
    int found;
    MPI_Status status;
    MPI_Iprobe(partner, TAG, MPI_COMM_WORLD, &found, &status);
    CHECK(!found);
    send_token(partner);
    while (!found)
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &found, &status);
    check_status(&status, partner, TAG, size);
    MPI_Probe(partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    check_status(&status, partner, TAG, size);
    receive_message(size, serial);
}

/* Matched probes hide two messages from a receive, and can be received in any order. */
static void matched_probe(int size) {
    enum { COUNT = 3 };
    uint8_t* data[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; ++i)
        data[i] = sending ? message_new(size + i, serial + i) : buffer_new(size + i);

    if (sending) {
        for (int i = 0; i < COUNT; ++i)
            MPI_Isend(data[i], size + i, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Message first, second;
        MPI_Status status;
        MPI_Mprobe(partner, TAG, MPI_COMM_WORLD, &first, &status);
        check_status(&status, partner, TAG, size);
        for (int found = 0; !found;)
            MPI_Improbe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &found, &second, &status);
        check_status(&status, partner, TAG, size + 1);

        MPI_Recv(data[2], size + 2, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &status);
        check_status(&status, partner, TAG, size + 2);
        MPI_Imrecv(data[1], size + 1, MPI_BYTE, &second, &requests[1]);
        MPI_Wait(&requests[1], &status);
        check_status(&status, partner, TAG, size + 1);
        MPI_Mrecv(data[0], size, MPI_BYTE, &first, &status);
        check_status(&status, partner, TAG, size);
        for (int i = 0; i < COUNT; ++i)
            check_message(data[i], size + i, partner, serial + i);
    }
    for (int i = 0; i < COUNT; ++i)
        buffer_free(data[i], size + i);
}

/* A synchronous send is not complete when its message has arrived, or even been probed. */
static void synchronous_waits_for_match(int size) {
    if (!sending) {
        MPI_Probe(partner, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        send_token(partner);
        await_token(partner);
        receive_message(size, serial);
        return;
    }
    uint8_t* out = message_new(size, serial);
    MPI_Request request;
    MPI_Issend(out, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
    await_token(partner);
    for (int i = 0; i < 10; ++i) {
        int done;
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
    }
    send_token(partner);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    message_free(out, size, serial);
}

/* Sends whose requests are freed at once still arrive, while new requests reuse the slots. */
static void freed_sends(int size) {
    enum { COUNT = 4 };
    if (!sending) {
        await_token(partner);
        for (int i = 0; i < COUNT; ++i)
            receive_message(size, serial + i);
        send_token(partner);
        return;
    }
    uint8_t* out[COUNT];
    for (int i = 0; i < COUNT; ++i) {
        MPI_Request request;
        out[i] = message_new(size, serial + i);
        (i % 2 ? MPI_Issend : MPI_Isend)(out[i], size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD,
                                         &request);
        MPI_Request_free(&request);
    }
    send_token(partner);
    await_token(partner);
    for (int i = 0; i < COUNT; ++i)
        message_free(out[i], size, serial + i);
}

/* A receive whose request is freed still takes its message. Only the data can tell when. */
static void freed_receive(int size) {
    if (sending) {
        await_token(partner);
        send_message(size, serial);
        send_message(size, serial + 1);
        return;
    }
    uint8_t* in = buffer_new(size);
    uint8_t* wanted = buffer_new(size);
    fill_pattern(wanted, size, partner, serial);
    MPI_Request request;
    MPI_Irecv(in, size, MPI_BYTE, partner, TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    send_token(partner);
    receive_message(size, serial + 1);
    for (int found; memcmp(in, wanted, size) != 0;)
        MPI_Iprobe(partner, TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    count_message(partner, size);
    buffer_free(wanted, size);
    buffer_free(in, size);
}

static const struct {
    const char* name;
    void (*run)(int size);
} cases[] = {
    {"truncation", truncation},
    {"cancelling a receive", cancel_receive},
    {"cancelling a matched receive", cancel_matched_receive},
    {"cancelling a send", cancel_send},
    {"probe", probe},
    {"matched probe", matched_probe},
    {"an unmatched synchronous send", synchronous_waits_for_match},
    {"freed sends", freed_sends},
    {"a freed receive", freed_receive},
};

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    for (int c = 0; c < LENGTH(cases); ++c) {
        for (int i = 0; i < 2 * LENGTH(sizes); ++i, serial += 10) {
            sending = (rank + i) % 2 == 0;
            describe("%s, %d bytes", cases[c].name, sizes[i / 2]);
            cases[c].run(sizes[i / 2]);
        }
    }
    return test_end();
}
