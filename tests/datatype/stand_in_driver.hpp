#pragma once

#include <cstddef>

/// The test memory type: a library that answers to `libcuda.so.1`. Its device addresses fault when
/// the CPU or the kernel touches them, and it does each copy only when its stream is waited for. It
/// aborts on a call that the driver's rules forbid.
namespace weft::test::stand_in {

void* allocate(std::size_t size, bool managed = false);

/// As `cuMemMap` does: the memory refuses the attribute for synchronous memory operations.
void* allocate_mapped(std::size_t size);
void free(void* address);

/// Where the test itself can reach the byte at a device address.
unsigned char* back_door(void* address);

/// As `cudaMemcpy` from pageable memory on a thread's own default stream. The bytes arrive as late
/// as the documentation allows.
void copy_to_device(void* address, const void* source, std::size_t size);

/// Starts or ends a kernel on the legacy default stream. Waiting for it aborts, in place of a hang.
void run_kernel(bool running);

/// As `cudaDeviceReset`, for a program that has freed its own memory: ends every stream and frees
/// every host buffer.
void reset_device();

/// Has copies fail, from the one after `successes` more until the next call; -1 for never.
void fail_copies_after(long successes);

/// Has every look-up fail, as after a kernel has.
void fail_lookups(bool failing);

struct Counts {
    long allocations;  ///< that are alive
    long host_buffers; ///< likewise
    long contexts;     ///< references that are held
    long lookups;
    long copies;
    long busy_streams; ///< the most at once since the last call
};

Counts counts();

} // namespace weft::test::stand_in
