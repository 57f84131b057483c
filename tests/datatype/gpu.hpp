#pragma once

#include "tests/datatype/stand_in_driver.hpp"

#include <cstdint>

/// The GPU of the tests. They reach it only through CUDA's driver API, so that the same cases run
/// on the stand-in driver beside the program and, if WEFT_TEST_GPU is set, on the host's own. Every
/// function throws on a failure, and all but the first two start CUDA.
namespace weft::test::gpu {

/// Loads the driver, and doesn't start it.
void load();

/// Null on a real GPU.
const stand_in::Hooks* stand_in();

enum class Kind {
    plain,   ///< from `cudaMalloc`
    managed, ///< from `cudaMallocManaged`
    pooled,  ///< from `cudaMallocAsync`
    mapped,  ///< from `cuMemCreate`
};

/// Owns device memory.
class Allocation {
public:
    explicit Allocation(std::size_t size, Kind kind = Kind::plain);
    ~Allocation();
    Allocation(const Allocation&) = delete;
    Allocation& operator=(const Allocation&) = delete;

    unsigned char* address() const { return reinterpret_cast<unsigned char*>(address_); }

    /// Frees the memory and allocates other memory. Mapped memory surely keeps its address.
    void renew();

private:
    void allocate();
    void free() const noexcept;

    Kind kind_;
    std::size_t size_;
    unsigned long long address_ = 0;
};

/// As `cudaMemcpy`, which may return before the device has the bytes.
void copy(void* to, const void* from, std::size_t size);

/// As `cudaDeviceSynchronize`.
void synchronize();

/// As `cudaDeviceReset`, for a program that has freed its own memory.
void reset();

/// Launches a kernel on the default stream that adds `value` to each byte.
void launch_add(void* bytes, std::uint32_t size, std::uint32_t value);

/// Launches a kernel there that waits until the first of two bytes is not zero, and copies it to
/// the second. It gives up after 20 s.
void launch_wait(void* two_bytes);

} // namespace weft::test::gpu
