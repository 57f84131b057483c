/* The sample transport, with the CHANGE that the build gives. */

#define weft_transport_load load_sample
#include "examples/transport/unix.c" /* NOLINT(bugprone-suspicious-include) */
#undef weft_transport_load
#include "examples/transport/unix_memory.c" /* NOLINT(bugprone-suspicious-include) */

#include <sys/mman.h>

/* As on a device, short transfers end later too, and only so many fit. */
ucs_status_t deferred_transfer(weft_channel_t* base, weft_transfer_t* transfer) {
    channel_t* channel = (channel_t*)base;
    unsigned room = 8;
    for (const copy_t* copy = channel->port->copies.first; copy != NULL; copy = copy->next)
        --room;
    return room != 0 ? queue_copy(&channel->port->copies, channel->process, transfer)
                     : UCS_ERR_NO_RESOURCE;
}

/* The struct as version 1 released it, before a page that can't be read. */
const weft_transport_t* as_version_1(weft_transport_t* transport) {
    enum { VERSION_1_SIZE = 104 };
    _Static_assert(offsetof(weft_transport_t, read_from) == VERSION_1_SIZE, "version 1 is fixed");
    _Static_assert(offsetof(weft_receiver_t, on_completion) == 24, "version 1 is fixed");
    const size_t page = sysconf(_SC_PAGESIZE);
    char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
        abort();
    transport->version = 1;
    return memcpy(pages + page - VERSION_1_SIZE, transport, VERSION_1_SIZE);
}

const weft_transport_t* weft_transport_load(const char** reason) {
    static weft_transport_t changed;
    const weft_transport_t* result = &changed;
    changed = *load_sample(reason);
    CHANGE;
    return result;
}
