#include "transports/cuda/cuda.hpp"

#include "transports/cuda/gpu.hpp"
#include "ucs/log.hpp"
#include "ucs/shared_library.hpp"

#include <link.h>

#include <map>

namespace weft::cuda {

namespace {

class Driver final : public uct::MemoryDriver {
public:
    explicit Driver(const Calls& calls) noexcept : calls_(calls) {}

    bool serves(ucs_memory_type_t type) const noexcept override {
        return type == UCS_MEMORY_TYPE_CUDA || type == UCS_MEMORY_TYPE_CUDA_MANAGED;
    }

    // Managed memory is staged too: the kernel can neither pin it nor copy from it for a peer.
    std::optional<uct::Location> locate(const void* address) noexcept override {
        MemoryKind kind = MemoryKind::unknown;
        unsigned managed = 0;
        int ordinal = 0;
        std::array asked{Attribute::memory_type, Attribute::is_managed, Attribute::device_ordinal};
        std::array<void*, asked.size()> answers{&kind, &managed, &ordinal};
        DeviceHandle device = 0;
        const Result result =
            calls_.attributes(asked.size(), asked.data(), answers.data(), ucs::address_of(address));
        if (result == not_initialized ||
            (result == success && kind != MemoryKind::device && managed == 0))
            return uct::Location{};
        if (result != success || calls_.device(&device, std::max(ordinal, 0)) != success)
            return std::nullopt;
        return uct::Location{managed != 0 ? UCS_MEMORY_TYPE_CUDA_MANAGED : UCS_MEMORY_TYPE_CUDA,
                             &gpu(device)};
    }

    uct::Accelerator& current() override {
        DeviceHandle device = 0;
        check(calls_, "cuInit", calls_.init(0));
        if (calls_.current_device(&device) != success)
            check(calls_, "cuDeviceGet", calls_.device(&device, 0));
        return gpu(device);
    }

    void free_idle_stages() noexcept override {
        const std::lock_guard lock(mutex_);
        for (auto& [device, known] : gpus_)
            known.free_idle_stages();
    }

private:
    Gpu& gpu(DeviceHandle device) {
        const std::lock_guard lock(mutex_);
        return gpus_.try_emplace(device, calls_, device).first->second;
    }

    Calls calls_;
    std::mutex mutex_;
    std::map<DeviceHandle, Gpu> gpus_;
};

constexpr const char* soname = "libcuda.so.1";

/// Unlike `dlopen` with `RTLD_NOLOAD`, this looks at no file.
bool is_loaded() noexcept {
    const auto is_driver = [](dl_phdr_info* object, std::size_t, void*) -> int {
        const std::string_view path = object->dlpi_name;
        return path.substr(path.rfind('/') + 1).starts_with("libcuda.so");
    };
    return ::dl_iterate_phdr(is_driver, nullptr) != 0;
}

/// Never destroyed, as the driver may have shut down before a static destructor runs.
Driver* open_driver() noexcept {
    ucs::SharedLibrary library(soname, ucs::SharedLibrary::Load::if_loaded);
    if (!library)
        return nullptr;
    library.keep_loaded();
    Calls calls{};
    const char* missing = nullptr;
    const auto find = [&]<class Function>(Function*& call, const char* symbol) {
        call = library.find<Function>(symbol);
        missing = call == nullptr ? symbol : missing;
    };
#define WEFT_CUDA_FIND(name, symbol, ...) find(calls.name, #symbol);
    WEFT_CUDA_CALLS(WEFT_CUDA_FIND)
#undef WEFT_CUDA_FIND
    calls.set_context_flags = library.find<std::remove_pointer_t<Call<unsigned>>>("cuCtxSetFlags");
    if (missing == nullptr)
        return new (std::nothrow) Driver(calls);
    WEFT_LOG(warn,
             "GPU memory can't be used, as {} has no {}; install a driver for CUDA 11 or later",
             soname, missing);
    return nullptr;
}

} // namespace

uct::MemoryDriver* find_driver() noexcept {
    static constinit std::atomic<bool> seen = false;
    if (!seen.load(std::memory_order_relaxed)) {
        if (!is_loaded())
            return nullptr;
        seen.store(true, std::memory_order_relaxed);
    }
    static Driver* const driver = open_driver();
    return driver;
}

uct::MemoryDriver* load_driver() noexcept {
    // A missing driver costs a search of the library path, so there is only one attempt.
    [[maybe_unused]] static const bool tried = [] {
        ucs::SharedLibrary(soname, ucs::SharedLibrary::Load::lazily).keep_loaded();
        return true;
    }();
    return find_driver();
}

} // namespace weft::cuda
