#include "transports/ofi/library.hpp"

#include "transports/ofi/environment.hpp"
#include "ucs/bytes.hpp"
#include "ucs/host.hpp"
#include "ucs/installation.hpp"
#include "ucs/shared_library.hpp"

#include <clocale>
#include <cstdlib>
#include <mutex>
#include <optional>

namespace weft::ofi {

namespace {

const weft_ofi* loaded_calls = nullptr;
std::uint64_t loaded_in = 0;
decltype(&::uselocale) uselocale_of_copy = nullptr;

} // namespace

KeptSignals::KeptSignals() noexcept {
    for (std::size_t i = 0; i < numbers.size(); ++i)
        ::sigaction(numbers[i], nullptr, &before_[i]);
}

KeptSignals::~KeptSignals() {
    for (std::size_t i = 0; i < numbers.size(); ++i)
        ::sigaction(numbers[i], &before_[i], nullptr);
}

void load_library() {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    // The verbs provider keeps its devices open for good, and a forked child can't use those.
    const bool needs_copy = loaded_calls != nullptr && loaded_in != ucs::process_id() &&
                            ucs::any_file_matches("/sys/class/infiniband/*");
    if (loaded_calls != nullptr && !needs_copy)
        return;
    // A copy's libc keeps the environment that it is loaded with.
    std::optional<ProviderDefaults> defaults;
    if (needs_copy)
        defaults.emplace();
    const KeptSignals kept;
    const std::string path = ucs::installation::module_path("transports/libweft_ofi.so");
    using Load = ucs::SharedLibrary::Load;
    ucs::SharedLibrary module(path.c_str(), needs_copy ? Load::private_copy : Load::now);
    module.keep_loaded();
    const auto* calls = module.find<const weft_ofi>(WEFT_OFI_TABLE);
    if (calls == nullptr || calls->version() < api_version)
        throw ucs::Error(UCS_ERR_NO_DEVICE,
                         "the libfabric module can't be loaded ({}); install libfabric {}.{} or "
                         "later",
                         calls == nullptr ? ucs::SharedLibrary::last_error()
                                          : "this release is too old",
                         FI_MAJOR(api_version), FI_MINOR(api_version));
    if (needs_copy)
        uselocale_of_copy = module.find<decltype(::uselocale)>("uselocale");
    loaded_calls = calls;
    loaded_in = ucs::process_id();

    // libfabric starts, and reads most of its variables, at the first call of this.
    if (!defaults)
        defaults.emplace();
    fi_info* providers = nullptr;
    if (calls->getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
        calls->freeinfo(providers);
}

// A copy has a libc of its own, whose tables of characters are null in threads that it didn't
// start.
void prepare_thread() noexcept {
    if (uselocale_of_copy != nullptr) [[unlikely]]
        uselocale_of_copy(LC_GLOBAL_LOCALE);
}

const weft_ofi& fi() noexcept {
    prepare_thread();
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
