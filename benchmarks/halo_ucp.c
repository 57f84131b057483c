/*
 * The halo exchange on UCP, with Weft's strided datatype or a generic one that has a plain loop.
 *
 *     halo_ucp strided|generic [PATTERN_OF_CASES]
 */

#include "halo_cases.h"
#include "pair.h"

#include <weft/datatype.h>

#include <string.h>

/* So that the program loads on UCX. */
#pragma weak weft_dt_create_strided

static ucp_ep_h ep;
static int leads, strided;
static const struct face* shape;
static ucp_request_param_t typed = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE};

static void* start_pack(void* context, const void* buffer, size_t count) {
    (void)context, (void)count;
    return (void*)buffer;
}

static void* start_unpack(void* context, void* buffer, size_t count) {
    return start_pack(context, buffer, count);
}

static size_t packed_size(void* state) {
    (void)state;
    return shape->blocks * shape->block * sizeof(double);
}

static inline void copy_cells(double* first, size_t offset, double* packed, size_t size,
                              int packs) {
    const size_t block = shape->block, stride = shape->stride;
    double* row = first + offset / sizeof(double) / block * stride;
    size_t within = offset / sizeof(double) % block;
    for (size_t i = 0; i < size / sizeof(double); ++i) {
        if (packs)
            packed[i] = row[within];
        else
            row[within] = packed[i];
        if (++within == block)
            within = 0, row += stride;
    }
}

static size_t pack(void* state, size_t offset, void* to, size_t room) {
    const size_t left = packed_size(state) - offset;
    const size_t size = left < room ? left : room - room % sizeof(double);
    copy_cells(state, offset, to, size, 1);
    return size;
}

static ucs_status_t unpack(void* state, size_t offset, const void* from, size_t size) {
    copy_cells(state, offset, (double*)from, size, 0);
    return UCS_OK;
}

static void finish_packing(void* state) {
    (void)state;
}

static void prepare(const struct face* face) {
    const ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size,
                                      pack,       unpack,       finish_packing};
    const weft_dt_level_t level = {face->blocks, (ptrdiff_t)(face->stride * sizeof(double))};
    shape = face;
    ucp_dt_destroy(typed.datatype);
    check((strided
               ? weft_dt_create_strided(face->block * sizeof(double), &level, 1, &typed.datatype)
               : ucp_dt_create_generic(&ops, NULL, &typed.datatype)) == UCS_OK,
          "create a datatype");
}

static void exchange(double* out, double* in) {
    void* receive = ucp_tag_recv_nbx(worker, in, 1, 0, 0, &typed);
    finish(ucp_tag_send_nbx(ep, out, 1, 0, &typed));
    finish(receive);
}

static int agree(int value) {
    finish(leads ? ucp_tag_send_nbx(ep, &value, sizeof value, 0, &defaults)
                 : ucp_tag_recv_nbx(worker, &value, sizeof value, 0, 0, &defaults));
    return value;
}

int main(int argc, char** argv) {
    strided = argc > 1 && strcmp(argv[1], "strided") == 0;
    check(strided || (argc > 1 && strcmp(argv[1], "generic") == 0), "read `strided` or `generic`");
    check(!strided || weft_dt_create_strided != NULL, "find Weft's strided datatype");
    ep = start_pair();
    leads = rank == 0;
    const int wrong = run_cases(!leads, argv[2]);
    agree(0);
    return wrong || join_pair();
}
