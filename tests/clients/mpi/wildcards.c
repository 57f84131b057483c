/* Matching order, with sizes and send modes mixed so that a later message could overtake. */

#include "harness.h"

#include <stdlib.h>

enum { STREAM = 42, TAGS = 5, LARGEST = 300 * KIB };

/* Seven sizes, five tags and three turns of the send mode meet in many combinations. */
static const int sizes[] = {LARGEST, 0, 8, 20 * KIB, 1, 100 * KIB + 1, 500};

static MPI_Comm comm; /* wildcards on it cannot take the harness's messages */
static int first_serial;

static int size_of(int index) {
    return sizes[index % LENGTH(sizes)];
}

static int tag_of(int index) {
    return index % TAGS;
}

/* The same STREAM messages from each sender. */
typedef struct {
    uint8_t* data[STREAM];
    MPI_Request requests[STREAM];
} Stream;

static void stream_start(Stream* stream, int receiver) {
    for (int i = 0; i < STREAM; ++i) {
        stream->data[i] = message_new(size_of(i), first_serial + i);
        (i % 3 == 1 ? MPI_Issend : MPI_Isend)(stream->data[i], size_of(i), MPI_BYTE, receiver,
                                              tag_of(i), comm, &stream->requests[i]);
    }
}

static void stream_finish(Stream* stream) {
    MPI_Waitall(STREAM, stream->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < STREAM; ++i)
        message_free(stream->data[i], size_of(i), first_serial + i);
    first_serial += STREAM;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_and_free(uint8_t* in, const MPI_Status* status, int sender, int index) {
    check_status(status, sender, tag_of(index), size_of(index));
    check_message(in, size_of(index), sender, first_serial + index);
    buffer_free(in, LARGEST);
}

/* Takes whichever message is next, in one of the ways that MPI has. */
static void receive_any(uint8_t* in, MPI_Status* status, int way) {
    MPI_Message message;
    switch (way % 4) {
    case 0: MPI_Recv(in, LARGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status); break;
    case 1:
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status);
        MPI_Recv(in, LARGEST, MPI_BYTE, status->MPI_SOURCE, status->MPI_TAG, comm, status);
        break;
    case 2:
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status);
        MPI_Recv(in, LARGEST, MPI_BYTE, status->MPI_SOURCE, MPI_ANY_TAG, comm, status);
        break;
    default:
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, status);
        MPI_Mrecv(in, LARGEST, MPI_BYTE, &message, status);
    }
}

/* Everyone, the root included, sends to the root, which must see each sender's own order. */
static void many_to_one(int root) {
    describe("everyone sending to rank %d", root);
    Stream stream;
    stream_start(&stream, root);
    if (rank == root) {
        int* next = calloc(ranks, sizeof(int));
        CHECK(next != NULL);
        for (int i = 0; i < ranks * STREAM; ++i) {
            uint8_t* in = buffer_new(LARGEST);
            MPI_Status status;
            receive_any(in, &status, i);
            CHECK(status.MPI_SOURCE >= 0 && status.MPI_SOURCE < ranks);
            check_and_free(in, &status, status.MPI_SOURCE, next[status.MPI_SOURCE]++);
        }
        free(next);
    }
    stream_finish(&stream);
}

/* Receive i could match many messages, and under any mask must get message i. */
static void mixed_masks(int first_mask, int posted_early) {
    describe("masks from number %d on, with %d receives posted early", first_mask, posted_early);
    uint8_t* in[STREAM];
    MPI_Request receives[STREAM];
    Stream stream;
    for (int i = 0; i <= STREAM; ++i) {
        if (i == posted_early) {
            MPI_Barrier(MPI_COMM_WORLD);
            stream_start(&stream, right);
            /* This follows the stream, so the other receives find their messages waiting. */
            MPI_Sendrecv(NULL, 0, MPI_BYTE, right, 0, NULL, 0, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        }
        if (i == STREAM)
            break;
        const int mask = first_mask + i;
        in[i] = buffer_new(LARGEST);
        MPI_Irecv(in[i], LARGEST, MPI_BYTE, mask & 1 ? MPI_ANY_SOURCE : left,
                  mask & 2 ? MPI_ANY_TAG : tag_of(i), comm, &receives[i]);
    }
    for (int i = STREAM - 1; i >= 0; --i) {
        MPI_Status status;
        MPI_Wait(&receives[i], &status);
        check_and_free(in[i], &status, left, i);
    }
    stream_finish(&stream);
}

/* Picking by tag passes over other messages, and leaves them in their order. */
static void by_tag(void) {
    describe("taking one tag first");
    Stream stream;
    stream_start(&stream, right);
    for (int pass = 0; pass < 2; ++pass) {
        for (int i = 0; i < STREAM; ++i) {
            if ((tag_of(i) == TAGS - 1) != (pass == 0))
                continue;
            uint8_t* in = buffer_new(LARGEST);
            MPI_Status status;
            MPI_Recv(in, LARGEST, MPI_BYTE, MPI_ANY_SOURCE, pass == 0 ? TAGS - 1 : MPI_ANY_TAG,
                     comm, &status);
            check_and_free(in, &status, left, i);
        }
    }
    stream_finish(&stream);
}

/* A full wildcard takes the largest tag, but nothing of a collective or another communicator. */
static void isolation(void) {
    describe("a wildcard beside other traffic");
    int *largest_tag, found, value = -1;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    CHECK(found);
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    MPI_Barrier(comm);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Test(&request, &found, &status);
    CHECK(!found);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, *largest_tag, comm);
    MPI_Wait(&request, &status);
    check_status(&status, left, *largest_tag, sizeof value);
    CHECK(value == left);
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    many_to_one(0);
    many_to_one(ranks - 1);
    for (int first_mask = 0; first_mask < 4; ++first_mask) {
        mixed_masks(first_mask, 0);
        mixed_masks(first_mask, STREAM / 2);
        mixed_masks(first_mask, STREAM);
    }
    by_tag();
    isolation();
    MPI_Comm_free(&comm);
    return test_end();
}
