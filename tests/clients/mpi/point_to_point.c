/* Every send mode at every size around a power of two, with the receive posted early and late. */

#include "harness.h"

#include <stdlib.h>

enum { TAG = 5, COSTLY = 200 * KIB, LARGEST = 8 * MIB };

typedef int BlockingSend(const void*, int, MPI_Datatype, int, int, MPI_Comm);
typedef int RequestSend(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

typedef struct {
    const char* name;
    BlockingSend* blocking;
    RequestSend* immediate;
    RequestSend* persistent;
    bool needs_receive; /* ready mode: the receive must be posted first */
} Mode;

static const Mode modes[] = {
    {"MPI_Send", .blocking = MPI_Send},
    {"MPI_Ssend", .blocking = MPI_Ssend},
    {"MPI_Bsend", .blocking = MPI_Bsend},
    {"MPI_Rsend", .blocking = MPI_Rsend, .needs_receive = true},
    {"MPI_Isend", .immediate = MPI_Isend},
    {"MPI_Issend", .immediate = MPI_Issend},
    {"MPI_Ibsend", .immediate = MPI_Ibsend},
    {"MPI_Irsend", .immediate = MPI_Irsend, .needs_receive = true},
    {"MPI_Send_init", .persistent = MPI_Send_init},
    {"MPI_Ssend_init", .persistent = MPI_Ssend_init},
    {"MPI_Bsend_init", .persistent = MPI_Bsend_init},
    {"MPI_Rsend_init", .persistent = MPI_Rsend_init, .needs_receive = true},
};

/* One end of a transfer. A persistent mode keeps its request from one message to the next. */
typedef struct {
    const Mode* mode;
    uint8_t* data;
    int size;
    int peer;
    MPI_Request request;
} End;

static int serial;

static End end_open(const Mode* mode, int size, int peer) {
    return (End){mode, buffer_new(size), size, peer, MPI_REQUEST_NULL};
}

static void end_close(End* end) {
    if (end->request != MPI_REQUEST_NULL)
        MPI_Request_free(&end->request);
    buffer_free(end->data, end->size);
}

static void start_send(End* end) {
    const Mode* mode = end->mode;
    fill_pattern(end->data, end->size, rank, serial);
    if (mode->blocking) {
        mode->blocking(end->data, end->size, MPI_BYTE, end->peer, TAG, MPI_COMM_WORLD);
    } else if (end->request == MPI_REQUEST_NULL) {
        RequestSend* create = mode->persistent ? mode->persistent : mode->immediate;
        create(end->data, end->size, MPI_BYTE, end->peer, TAG, MPI_COMM_WORLD, &end->request);
    }
    if (mode->persistent)
        MPI_Start(&end->request);
}

static void start_receive(End* end) {
    if (end->request == MPI_REQUEST_NULL)
        (end->mode->persistent ? MPI_Recv_init : MPI_Irecv)(
            end->data, end->size, MPI_BYTE, end->peer, TAG, MPI_COMM_WORLD, &end->request);
    if (end->mode->persistent)
        MPI_Start(&end->request);
}

/* Receives a message that is known to have arrived, or finishes the receive that was posted. */
static void finish_receive(End* end, bool posted) {
    MPI_Status status;
    if (!posted) {
        MPI_Probe(end->peer, TAG, MPI_COMM_WORLD, &status);
        check_status(&status, end->peer, TAG, end->size);
    }
    if (!posted && end->mode->blocking) {
        MPI_Recv(end->data, end->size, MPI_BYTE, end->peer, TAG, MPI_COMM_WORLD, &status);
    } else {
        if (!posted)
            start_receive(end);
        MPI_Wait(&end->request, &status);
    }
    check_status(&status, end->peer, TAG, end->size);
    check_message(end->data, end->size, end->peer, serial);
}

/* Two messages through the same buffers: an expected one and, if the mode allows, an unexpected. */
static void to_partner(const Mode* mode, int size, bool sending) {
    End end = end_open(mode, size, partner);
    for (int turn = 0; turn < 2; ++turn, ++serial) {
        const bool expected = turn == 0 || mode->needs_receive;
        describe("%s of %d bytes, %s", mode->name, size, expected ? "expected" : "unexpected");
        if (sending) {
            if (expected)
                await_token(partner);
            start_send(&end);
            MPI_Wait(&end.request, MPI_STATUS_IGNORE);
        } else {
            if (expected) {
                start_receive(&end);
                send_token(partner);
            }
            finish_receive(&end, expected);
        }
    }
    end_close(&end);
}

static void to_self(const Mode* mode, int size) {
    End out = end_open(mode, size, rank);
    End in = end_open(mode, size, rank);
    for (int turn = 0; turn < 2; ++turn, ++serial) {
        const bool expected = turn == 0 || mode->needs_receive || mode->blocking;
        describe("%s of %d bytes to self, %s", mode->name, size,
                 expected ? "expected" : "unexpected");
        if (expected)
            start_receive(&in);
        start_send(&out);
        finish_receive(&in, expected);
        MPI_Wait(&out.request, MPI_STATUS_IGNORE);
    }
    end_close(&in);
    end_close(&out);
}

/* The receive buffer is longer than the message here, and its end must stay as it was. */
static void around_the_ring(int size) {
    enum { SPARE = 100 };
    describe("MPI_Sendrecv of %d bytes", size);
    uint8_t* out = message_new(size, serial);
    uint8_t* in = buffer_new(size + SPARE);
    MPI_Status status;
    MPI_Sendrecv(out, size, MPI_BYTE, right, TAG + 1, in, size + SPARE, MPI_BYTE, left, TAG + 1,
                 MPI_COMM_WORLD, &status);
    check_status(&status, left, TAG + 1, size);
    check_message(in, size, left, serial);
    check_untouched(in + size, SPARE);
    buffer_free(in, size + SPARE);

    describe("MPI_Sendrecv_replace of %d bytes", size);
    MPI_Sendrecv_replace(out, size, MPI_BYTE, left, TAG + 2, right, TAG + 2, MPI_COMM_WORLD,
                         &status);
    check_status(&status, right, TAG + 2, size);
    check_message(out, size, right, serial);
    buffer_free(out, size);
    ++serial;
}

static void every_mode(int size) {
    for (int m = 0; m < LENGTH(modes); ++m) {
        const int first_serial = serial;
        if (size < COSTLY || is_this_pairs_turn(m + size))
            to_partner(&modes[m], size, (rank + m + size) % 2 == 0);
        if (m % ranks == rank)
            to_self(&modes[m], size);
        serial = first_serial + 4; /* the same on every rank, whatever it left out */
    }
    around_the_ring(size);
}

int main(int argc, char** argv) {
    const int largest = argc > 1 ? (int)strtol(argv[1], NULL, 10) : LARGEST;
    test_begin(MPI_THREAD_SINGLE);
    /* Room for the buffered sends of one size, and for those of the last that still drain. */
    int space = 12 * (largest + 1 + MPI_BSEND_OVERHEAD) + MIB;
    void* attached = malloc(space);
    CHECK(attached != NULL);
    MPI_Buffer_attach(attached, space);

    int next = 0;
    for (int power = 1; power <= largest; power *= 2) {
        for (int size = power - 1 > next ? power - 1 : next; size <= power + 1; ++size)
            every_mode(size);
        next = power + 2;
    }

    MPI_Buffer_detach(&attached, &space);
    free(attached);
    return test_end();
}
