#include "buffer.h"

#include <opal/datatype/opal_convertor.h>

#include <stdlib.h>

static ptrdiff_t extent_of(const ompi_datatype_t* type) {
    return type->super.ub - type->super.lb;
}

static size_t size_of_block(const Buffer* buffer, int block) {
    return buffer->sizes != NULL ? buffer->sizes[block] : buffer->block_size;
}

static void convert(const Buffer* buffer, const Layout* layout, bool packs) {
    char* packed = buffer->packed;
    for (int block = 0; block < layout->blocks; packed += size_of_block(buffer, block++)) {
        size_t size = size_of_block(buffer, block);
        if (size == 0)
            continue;
        const int count = layout->counts != NULL ? layout->counts[block] : layout->count;
        const ptrdiff_t offset =
            layout->counts != NULL ? layout->offsets[block] : (ptrdiff_t)block * layout->count;
        const char* place = (const char*)layout->base + offset * extent_of(layout->type);
        struct iovec part = {packed, size};
        uint32_t parts = 1;
        opal_convertor_t convertor;
        OBJ_CONSTRUCT(&convertor, opal_convertor_t);
        if (packs) {
            opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &layout->type->super,
                                                     count, place, 0, &convertor);
            opal_convertor_pack(&convertor, &part, &parts, &size);
        } else {
            opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &layout->type->super,
                                                     count, place, 0, &convertor);
            opal_convertor_unpack(&convertor, &part, &parts, &size);
        }
        OBJ_DESTRUCT(&convertor);
    }
}

bool buffer_prepare(Buffer* buffer, const Layout* layout, bool is_dense, bool is_input) {
    const size_t element = layout->type->super.size;
    size_t total = layout->blocks * buffer->block_size;
    if (layout->counts != NULL) {
        buffer->sizes = malloc(layout->blocks * (sizeof(size_t) + sizeof(ptrdiff_t)));
        if (buffer->sizes == NULL)
            return false;
        buffer->offsets = is_dense ? (ptrdiff_t*)(buffer->sizes + layout->blocks) : NULL;
        total = 0;
        for (int block = 0; block < layout->blocks; ++block) {
            total += buffer->sizes[block] = layout->counts[block] * element;
            if (is_dense)
                buffer->offsets[block] = layout->offsets[block] * (ptrdiff_t)element;
        }
    }
    if (is_dense || total == 0)
        return true;
    buffer->data = buffer->packed = malloc(total);
    if (buffer->packed != NULL && is_input)
        convert(buffer, layout, true);
    return buffer->packed != NULL;
}

void buffer_release(Buffer* buffer, const Layout* layout, bool is_output) {
    if (buffer->packed != NULL && is_output)
        convert(buffer, layout, false);
    free(buffer->packed);
    free(buffer->sizes);
}
