/* The sample transport, with the CHANGE that the build gives. */

#define weft_transport_load load_sample
#include "examples/transport/unix.c" /* NOLINT(bugprone-suspicious-include) */
#undef weft_transport_load

const weft_transport_t* weft_transport_load(const char** reason) {
    static weft_transport_t changed;
    const weft_transport_t* result = &changed;
    changed = *load_sample(reason);
    CHANGE;
    return result;
}
