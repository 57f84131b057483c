#pragma once

#include "module.h"

#include <ompi/datatype/ompi_datatype.h>

/* A collective's buffer as MPI describes it. It has no blocks at a rank that has no use for it. */
typedef struct Layout {
    const void* base;
    ompi_datatype_t* type;
    int blocks;
    int count; /* of each block, without `counts` */
    const int* counts;
    const int* offsets;
} Layout;

/* The same as bytes: the program's own if the datatype has no gaps, and otherwise a packed copy. */
typedef struct Buffer {
    void* data;
    size_t block_size; /* without `sizes` */
    size_t* sizes;
    ptrdiff_t* offsets; /* null if the blocks follow one another */
    char* packed;
} Buffer;

/* The parts of the two functions below that allocate and free. */
bool buffer_prepare(Buffer* buffer, const Layout* layout, bool is_dense, bool is_input);
void buffer_release(Buffer* buffer, const Layout* layout, bool is_output);

/* Takes the first `block_size` bytes of each block, where the layout has no counts. It packs if the
 * buffer `is_input`. False if memory runs out; the buffer must be closed either way. */
static inline bool buffer_open(Buffer* buffer, const Layout* layout, size_t block_size,
                               bool is_input) {
    *buffer = (Buffer){.data = (void*)layout->base, .block_size = block_size};
    if (layout->blocks == 0)
        return true;
    const opal_datatype_t* type = &layout->type->super;
    const bool is_dense = (type->flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0 &&
                          (layout->counts != NULL || block_size == layout->count * type->size);
    buffer->data = (char*)layout->base + type->true_lb;
    return (is_dense && layout->counts == NULL) ||
           buffer_prepare(buffer, layout, is_dense, is_input);
}

/* It unpacks if the buffer `is_output`. */
static inline void buffer_close(Buffer* buffer, const Layout* layout, bool is_output) {
    if (buffer->packed != NULL || buffer->sizes != NULL)
        buffer_release(buffer, layout, is_output);
}
