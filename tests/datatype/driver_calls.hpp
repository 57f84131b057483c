#pragma once

#include "tools/perftest/cuda.hpp"

/// The further calls of CUDA's driver API that only the tests make.
namespace weft::test::driver {

using namespace perftest::cuda;

using MemoryHandle = unsigned long long;
using Flags = unsigned long long;
using ModuleHandle = struct OpaqueModule*;
using KernelHandle = struct OpaqueKernel*;

struct Location {
    int type = 1; ///< a device
    int id;
};

struct MemoryProperties {
    int type = 1; ///< pinned
    int handle_types = 0;
    Location location;
    void* for_windows = nullptr;
    std::array<unsigned char, 8> flags{};
};

struct Access {
    Location location;
    int flags = 3; ///< to read and write
};

constexpr Function<DeviceHandle> release_context{"cuDevicePrimaryCtxRelease_v2"};
constexpr Function<DeviceHandle> reset_context{"cuDevicePrimaryCtxReset_v2"};
constexpr Function<Pointer*, std::size_t, StreamHandle> allocate_async{"cuMemAllocAsync"};
constexpr Function<Pointer, StreamHandle> free_async{"cuMemFreeAsync"};
constexpr Function<std::size_t*, const MemoryProperties*, int> granularity{
    "cuMemGetAllocationGranularity"};
constexpr Function<Pointer*, std::size_t, std::size_t, Pointer, Flags> reserve{
    "cuMemAddressReserve"};
constexpr Function<Pointer, std::size_t> unreserve{"cuMemAddressFree"};
constexpr Function<MemoryHandle*, std::size_t, const MemoryProperties*, Flags> create{
    "cuMemCreate"};
constexpr Function<MemoryHandle> release{"cuMemRelease"};
constexpr Function<Pointer, std::size_t, std::size_t, MemoryHandle, Flags> map{"cuMemMap"};
constexpr Function<Pointer, std::size_t> unmap{"cuMemUnmap"};
constexpr Function<Pointer, std::size_t, const Access*, std::size_t> set_access{"cuMemSetAccess"};
constexpr Function<ModuleHandle*, const void*> load_module{"cuModuleLoadData"};
constexpr Function<KernelHandle*, ModuleHandle, const char*> find_kernel{"cuModuleGetFunction"};

/// After the kernel come the grid's three sizes, a block's three, and its shared memory.
constexpr Function<KernelHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned, StreamHandle, void**, void**>
    launch{"cuLaunchKernel"};

} // namespace weft::test::driver
