#include "transports/ofi/library.hpp"

#include "ucs/bytes.hpp"
#include "ucs/host.hpp"
#include "ucs/installation.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <mutex>

namespace weft::ofi {

namespace {

const weft_ofi* loaded_calls = nullptr;

/// Some libraries that libfabric links, such as Debian's libinfinipath, take these as they load.
class KeptSignals {
public:
    KeptSignals() noexcept {
        for (std::size_t i = 0; i < numbers.size(); ++i)
            ::sigaction(numbers[i], nullptr, &before_[i]);
    }
    ~KeptSignals() {
        for (std::size_t i = 0; i < numbers.size(); ++i)
            ::sigaction(numbers[i], &before_[i], nullptr);
    }

private:
    static constexpr std::array numbers{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};

    std::array<struct sigaction, numbers.size()> before_{};
};

/// Its default monitor patches the process's `munmap`, and Weft has a cache of its own. libfabric
/// reads the variable once, as it starts.
void start_without_monitor(const weft_ofi& calls) {
    constexpr const char* variable = "FI_MR_CACHE_MONITOR";
    const bool is_ours = std::getenv(variable) == nullptr && ::setenv(variable, "disabled", 0) == 0;
    fi_info* providers = nullptr;
    if (calls.getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
        calls.freeinfo(providers);
    if (is_ours)
        ::unsetenv(variable);
}

} // namespace

void load_library() {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (loaded_calls != nullptr)
        return;
    const KeptSignals kept;
    const std::string path = ucs::installation::module_path("transports/libweft_ofi.so");
    void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    const auto* calls =
        static_cast<const weft_ofi*>(module != nullptr ? ::dlsym(module, WEFT_OFI_TABLE) : nullptr);
    if (calls == nullptr || calls->version() < api_version)
        throw ucs::Error(UCS_ERR_NO_DEVICE,
                         "the libfabric module can't be loaded ({}); install libfabric {}.{} or "
                         "later",
                         calls == nullptr ? ::dlerror() : "this release is too old",
                         FI_MAJOR(api_version), FI_MINOR(api_version));
    start_without_monitor(*calls);
    loaded_calls = calls;
}

const weft_ofi& fi() noexcept {
    return *loaded_calls;
}

const char* error_text(long result) noexcept {
    return fi().strerror(static_cast<int>(std::abs(result)));
}

ucs::Error call_error(const char* call, long result) {
    const auto error = static_cast<int>(std::abs(result));
    if (error == EMFILE || error == ENFILE)
        return ucs::descriptor_error(call, error);
    if (error == FI_ENOMEM && ucs::lockable_memory() != SIZE_MAX)
        return {UCS_ERR_NO_MEMORY,
                "{} failed ({}), and `ulimit -l` is {} KiB; raise it, best to unlimited", call,
                error_text(error), ucs::lockable_memory() / ucs::KiB};
    return {error == FI_ENOMEM ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR,
            "{} failed ({}); FI_LOG_LEVEL=warn says more", call, error_text(error)};
}

Handle<fi_info> copy_info(const fi_info* original) {
    Handle<fi_info> copy(fi().dupinfo(original));
    if (!copy)
        throw std::bad_alloc();
    return copy;
}

} // namespace weft::ofi
