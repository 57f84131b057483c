#include "tools/perftest/cuda.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace weft::perftest::cuda {

void* find(const char* symbol) {
    static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == nullptr)
        throw std::runtime_error("libcuda.so.1 can't be loaded; install NVIDIA's driver, or use "
                                 "host memory");
    void* found = ::dlsym(driver, symbol);
    if (found == nullptr)
        throw std::runtime_error(std::string("the CUDA driver has no ") + symbol + "; update it");
    return found;
}

void check(const char* symbol, Result result) {
    if (result == success)
        return;
    const char* text = nullptr;
    Function<Result, const char**>{"cuGetErrorString"}.attempt(result, &text);
    throw std::runtime_error(std::string(symbol) +
                             " failed: " + (text != nullptr ? text : "unknown error") +
                             "; check the GPU with nvidia-smi");
}

DeviceHandle start(unsigned number) {
    int count = 0;
    DeviceHandle device = 0;
    ContextHandle context = nullptr;
    Function<unsigned>{"cuInit"}(0);
    count_devices(&count);
    Function<DeviceHandle*, int>{"cuDeviceGet"}(&device,
                                                static_cast<int>(number) % std::max(count, 1));
    retain_context(&context, device);
    set_context(context);
    return device;
}

void copy(void* to, const void* from, std::size_t size) {
    if (size != 0)
        Function<Pointer, Pointer, std::size_t>{"cuMemcpy"}(reinterpret_cast<Pointer>(to),
                                                            reinterpret_cast<Pointer>(from), size);
}

} // namespace weft::perftest::cuda
