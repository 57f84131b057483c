#pragma once

#include <cstddef>

/// The test memory type: a library that answers to `libcuda.so.1`. Its device addresses fault when
/// the CPU or the kernel touches them, and it does each copy and kernel as late as the
/// documentation allows. It aborts on a call that the driver's rules forbid, and in place of a
/// hang.
namespace weft::test::stand_in {

struct Counts {
    long allocations;  ///< that are alive
    long host_buffers; ///< likewise
    long contexts;     ///< references that are held, the program's included
    long lookups;
    long copies;       ///< on streams
    long busy_streams; ///< the most at once since the last call
};

/// What no real driver offers. The library exports it as `weft_stand_in_hooks`.
struct Hooks {
    /// Has copies on streams fail, from the one after `successes` more until the next call; -1 for
    /// never.
    void (*fail_copies_after)(long successes);

    /// Has every look-up fail, as after a kernel has.
    void (*fail_lookups)(bool failing);

    Counts (*counts)();
};

} // namespace weft::test::stand_in
