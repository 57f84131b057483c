#pragma once

#include "transports/cuda/driver_api.hpp"

/// What a CUDA program asks of the driver, which is opened at first use. Everything here throws
/// `std::runtime_error`.
namespace weft::perftest::cuda {

using namespace weft::cuda;

void* find(const char* symbol);
void check(const char* symbol, Result result);

/// A function of the driver.
template <class... Parameters>
struct Function {
    Result attempt(Parameters... arguments) const {
        return reinterpret_cast<Call<Parameters...>>(find(symbol))(arguments...);
    }
    void operator()(Parameters... arguments) const { check(symbol, attempt(arguments...)); }

    const char* symbol;
};

constexpr Function<int*> count_devices{"cuDeviceGetCount"};
constexpr Function<ContextHandle*, DeviceHandle> retain_context{"cuDevicePrimaryCtxRetain"};
constexpr Function<ContextHandle> set_context{"cuCtxSetCurrent"};
constexpr Function<Pointer*, std::size_t> allocate{"cuMemAlloc_v2"};
constexpr Function<Pointer*, std::size_t, unsigned> allocate_managed{"cuMemAllocManaged"};
constexpr Function<Pointer> free{"cuMemFree_v2"};
constexpr Function<> synchronize{"cuCtxSynchronize"};

/// Starts CUDA as its runtime does: this thread gets a device's primary context for good. Processes
/// with successive numbers take the devices in turn.
DeviceHandle start(unsigned number);

/// As `cudaMemcpy`, which may return before a device has the bytes.
void copy(void* to, const void* from, std::size_t size);

} // namespace weft::perftest::cuda
