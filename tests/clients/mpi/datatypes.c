/*
 * Every layout sent to every other. Each layout is described twice, as an MPI datatype and as a
 * list of blocks, so the expected image of a buffer, gaps included, owes nothing to MPI.
 */

#include "harness.h"

#include <stdlib.h>
#include <string.h>

/* Every layout can hold any multiple of UNIT bytes. Odd block lengths cut across fragments. */
enum { UNIT = 420 };

enum { TAG = 4, COSTLY = 32 * KIB };

static const int sizes[] = {0, UNIT, 19 * UNIT, 160 * UNIT, 1300 * UNIT};

typedef struct {
    MPI_Datatype type;
    int count;
    int blocks; /* in the order of the message */
    int *offsets, *lengths;
    int extent;
} Layout;

static void add_block(Layout* layout, int offset, int length) {
    layout->offsets[layout->blocks] = offset;
    layout->lengths[layout->blocks++] = length;
    if (offset + length > layout->extent)
        layout->extent = offset + length;
}

static void add_strided(Layout* layout, int first, int count, int length, int stride) {
    for (int i = 0; i < count; ++i)
        add_block(layout, first + i * stride, length);
}

static void plain_bytes(Layout* layout, int size) {
    add_block(layout, 0, size);
    layout->type = MPI_BYTE;
    layout->count = size;
}

static void contiguous(Layout* layout, int size) {
    add_block(layout, 0, size);
    MPI_Type_contiguous(UNIT, MPI_BYTE, &layout->type);
    layout->count = size / UNIT;
}

static void fine_vector(Layout* layout, int size) {
    add_strided(layout, 0, size / 7, 7, 12);
    MPI_Type_vector(size / 7, 7, 12, MPI_BYTE, &layout->type);
}

static void coarse_vector(Layout* layout, int size) {
    add_strided(layout, 0, 3, size / 3, size / 3 + 1);
    MPI_Type_vector(3, size / 3, size / 3 + 1, MPI_BYTE, &layout->type);
}

/* Uneven blocks, some of them empty, that run backwards through memory. */
static void indexed(Layout* layout, int size) {
    static const int lengths[] = {1, 0, 250, 33, 0, 136};
    for (int done = 0, i = 0, offset = 2 * size; done < size; ++i) {
        const int length = lengths[i % LENGTH(lengths)];
        offset -= length + 5;
        add_block(layout, offset, length);
        done += length;
    }
    MPI_Type_indexed(layout->blocks, layout->lengths, layout->offsets, MPI_BYTE, &layout->type);
}

/* An array of records with two fields and padding. */
static void records(Layout* layout, int size) {
    enum { RECORD = 40 };
    const int lengths[] = {9, 21};
    const MPI_Aint offsets[] = {2, 16};
    const MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE};
    layout->count = size / (lengths[0] + lengths[1]);
    for (int i = 0; i < 2 * layout->count; ++i)
        add_block(layout, i / 2 * RECORD + (int)offsets[i % 2], lengths[i % 2]);
    MPI_Datatype fields;
    MPI_Type_create_struct(2, lengths, offsets, types, &fields);
    MPI_Type_create_resized(fields, 0, RECORD, &layout->type);
    MPI_Type_free(&fields);
}

/* The inside of a matrix. MPI has no empty subarrays, so nothing is zero copies of one row. */
static void subarray(Layout* layout, int size) {
    enum { COLUMNS = 105, WIDTH = 128 };
    const int rows = size / COLUMNS;
    add_strided(layout, WIDTH + 3, rows, COLUMNS, WIDTH);
    const int whole[] = {rows + 2, WIDTH}, part[] = {rows ? rows : 1, COLUMNS}, start[] = {1, 3};
    MPI_Type_create_subarray(2, whole, part, start, MPI_ORDER_C, MPI_BYTE, &layout->type);
    layout->count = rows ? 1 : 0;
}

typedef struct {
    const char* name;
    void (*build)(Layout*, int size);
} Kind;

static const Kind kinds[] = {
    {"plain bytes", plain_bytes},     {"contiguous", contiguous}, {"fine vector", fine_vector},
    {"coarse vector", coarse_vector}, {"indexed", indexed},       {"records", records},
    {"subarray", subarray},
};

static int serial;

static Layout layout_new(const Kind* kind, int size) {
    const size_t most_blocks = size / 7 + 3;
    Layout layout = {.count = 1,
                     .offsets = malloc(most_blocks * sizeof(int)),
                     .lengths = malloc(most_blocks * sizeof(int))};
    CHECK(layout.offsets && layout.lengths);
    kind->build(&layout, size);
    if (layout.type != MPI_BYTE)
        MPI_Type_commit(&layout.type);
    return layout;
}

static void free_type(Layout* layout) {
    if (layout->type != MPI_BYTE)
        MPI_Type_free(&layout->type);
}

static void layout_free(Layout* layout) {
    free(layout->offsets);
    free(layout->lengths);
}

/* A buffer with the first `size` bytes of a message in their places, and the rest untouched. */
static uint8_t* image_new(const Layout* layout, int size, int sender) {
    uint8_t* packed = buffer_new(size);
    fill_pattern(packed, size, sender, serial);
    uint8_t* image = buffer_new(layout->extent);
    for (int i = 0, done = 0; i < layout->blocks && done < size; ++i) {
        const int length = layout->lengths[i] < size - done ? layout->lengths[i] : size - done;
        memcpy(image + layout->offsets[i], packed + done, length);
        done += length;
    }
    buffer_free(packed, size);
    return image;
}

static void check_image(const uint8_t* data, const Layout* layout, int size, int sender) {
    uint8_t* image = image_new(layout, size, sender);
    if (memcmp(data, image, layout->extent) != 0) {
        int i = 0;
        while (data[i] == image[i])
            ++i;
        fail("byte %d of the buffer is 0x%02x, not 0x%02x", i, data[i], image[i]);
    }
    buffer_free(image, layout->extent);
}

/* Swaps a message with `peer`. The datatypes are freed while the transfers still need them. */
static void exchange(const Kind* from, const Kind* to, int size, int room, int peer,
                     bool expected) {
    describe("%d bytes from %s to %d of %s, with rank %d, %s", size, from->name, room, to->name,
             peer, expected ? "expected" : "unexpected");
    Layout source = layout_new(from, size), target = layout_new(to, room);
    uint8_t* out = image_new(&source, size, rank);
    uint8_t* in = buffer_new(target.extent);

    MPI_Request send, receive;
    if (expected) {
        MPI_Irecv(in, target.count, target.type, peer, TAG, MPI_COMM_WORLD, &receive);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, TAG + 1, NULL, 0, MPI_BYTE, peer, TAG + 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    (serial % 3 ? MPI_Isend : MPI_Issend)(out, source.count, source.type, peer, TAG, MPI_COMM_WORLD,
                                          &send);
    if (!expected) {
        MPI_Probe(peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, target.count, target.type, peer, TAG, MPI_COMM_WORLD, &receive);
    }
    free_type(&source);
    free_type(&target);

    MPI_Status status;
    MPI_Wait(&receive, &status);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    check_status(&status, peer, TAG, size);
    check_image(in, &target, size, peer);
    count_message(peer, size);

    buffer_free(in, target.extent);
    buffer_free(out, source.extent);
    layout_free(&target);
    layout_free(&source);
    ++serial;
}

int main(void) {
    test_begin(MPI_THREAD_SINGLE);
    for (int pairing = 0; pairing < LENGTH(kinds) * LENGTH(kinds); ++pairing) {
        const Kind* from = &kinds[pairing / LENGTH(kinds)];
        const Kind* to = &kinds[pairing % LENGTH(kinds)];
        for (int i = 0; i < LENGTH(sizes); ++i) {
            const int size = sizes[i];
            if (size > COSTLY && !is_this_pairs_turn(pairing + i))
                continue;
            exchange(from, to, size, size, partner, true);
            exchange(from, to, size, size, partner, false);
            exchange(from, to, size, size + UNIT, partner, pairing % 2);
            exchange(from, to, size, size, rank, (pairing + rank) % 2);
        }
    }
    return test_end();
}
