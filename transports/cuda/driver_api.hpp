#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The part of CUDA's driver API that Weft calls. It is declared here, so that every build can
/// serve GPUs and none needs the toolkit. The driver keeps each symbol's meaning for good.
namespace weft::cuda {

using Result = int;
using DeviceHandle = int;
using Pointer = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;

constexpr Result success = 0;
constexpr Result out_of_memory = 2;
constexpr Result not_initialized = 3;
constexpr Result not_ready = 600;

enum class Attribute : unsigned {
    memory_type = 2,
    sync_memops = 6,
    buffer_id = 7,
    is_managed = 8,
    device_ordinal = 9,
};
enum class MemoryKind : unsigned { unknown = 0, host = 1, device = 2, unified = 4 };

constexpr unsigned attach_globally = 1;        ///< managed memory that any stream may use
constexpr unsigned stream_non_blocking = 1;    ///< a stream that ignores the default stream
constexpr unsigned context_sync_memops = 0x80; ///< `Attribute::sync_memops` for a whole context

/// The handles of the legacy default stream and of the calling thread's.
constexpr std::array<std::uintptr_t, 2> default_streams{1, 2};

/// One side of a copy of rows.
struct Plane {
    std::size_t x;
    std::size_t y;
    MemoryKind kind;
    void* host;
    Pointer device; ///< also the address of unified memory
    void* array;
    std::size_t pitch;
};

struct RowsCopy {
    Plane from;
    Plane to;
    std::size_t width;
    std::size_t height;
};

// Each entry is the name here, the symbol, and the parameters. All return a `Result`.
#define WEFT_CUDA_CALLS(X)                                                                         \
    X(init, cuInit, unsigned)                                                                      \
    X(error_text, cuGetErrorString, Result, const char**)                                          \
    X(attributes, cuPointerGetAttributes, unsigned, Attribute*, void**, Pointer)                   \
    X(set_attribute, cuPointerSetAttribute, const void*, Attribute, Pointer)                       \
    X(device, cuDeviceGet, DeviceHandle*, int)                                                     \
    X(current_device, cuCtxGetDevice, DeviceHandle*)                                               \
    X(retain_context, cuDevicePrimaryCtxRetain, ContextHandle*, DeviceHandle)                      \
    X(release_context, cuDevicePrimaryCtxRelease_v2, DeviceHandle)                                 \
    X(push_context, cuCtxPushCurrent_v2, ContextHandle)                                            \
    X(pop_context, cuCtxPopCurrent_v2, ContextHandle*)                                             \
    X(context_flags, cuCtxGetFlags, unsigned*)                                                     \
    X(create_stream, cuStreamCreate, StreamHandle*, unsigned)                                      \
    X(destroy_stream, cuStreamDestroy_v2, StreamHandle)                                            \
    X(query_stream, cuStreamQuery, StreamHandle)                                                   \
    X(synchronize, cuStreamSynchronize, StreamHandle)                                              \
    X(allocate_host, cuMemHostAlloc, void**, std::size_t, unsigned)                                \
    X(free_host, cuMemFreeHost, void*)                                                             \
    X(allocate, cuMemAlloc_v2, Pointer*, std::size_t)                                              \
    X(allocate_managed, cuMemAllocManaged, Pointer*, std::size_t, unsigned)                        \
    X(free, cuMemFree_v2, Pointer)                                                                 \
    X(copy, cuMemcpyAsync, Pointer, Pointer, std::size_t, StreamHandle)                            \
    X(copy_rows, cuMemcpy2DAsync_v2, const RowsCopy*, StreamHandle)

template <class... Parameters>
using Call = Result (*)(Parameters...);

struct Calls {
#define WEFT_CUDA_MEMBER(name, symbol, ...) Call<__VA_ARGS__> name;
    WEFT_CUDA_CALLS(WEFT_CUDA_MEMBER)
#undef WEFT_CUDA_MEMBER
    Call<unsigned> set_context_flags; ///< `cuCtxSetFlags`; null before CUDA 12.1
};

} // namespace weft::cuda
