#include "transports/ofi/environment.hpp"

#include "transports/ofi/library.hpp"
#include "ucs/host.hpp"
#include "ucs/seccomp.hpp"
#include "ucs/userfaultfd.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <vector>

namespace weft::ofi {

namespace {

bool is_set(const char* variable) noexcept {
    return std::getenv(variable) != nullptr;
}

bool has_omni_path() noexcept {
    return ucs::any_file_matches("/sys/bus/pci/drivers/hfi1/*:*");
}

/// How providers' own registration caches hear of unmapped memory. `memhooks`, the usual one,
/// patches the process. `userfaultfd` hears late, so a cache can be stale, and it splits mappings.
/// `kdreg2` has neither fault. Without a monitor a provider caches nothing, and Weft's cache
/// serves.
const char* choose_monitor() noexcept {
    // `opx` doesn't open without a monitor. Its cache is for expected receives, which are off.
    if (has_omni_path())
        return allows_userfaultfd() ? "userfaultfd" : "disabled";
    // An earlier release takes an unknown name for `memhooks`.
    return fi().version() >= FI_VERSION(2, 0) && ::access("/dev/kdreg2", R_OK | W_OK) == 0
               ? "kdreg2"
               : "disabled";
}

/// Before Linux 5.12, a `fork` can take pinned pages from the parent.
bool fork_needs_protection() noexcept {
    utsname system{};
    return ::uname(&system) == 0 && ::strverscmp(system.release, "5.12") < 0;
}

/// As `NAME=value`.
std::vector<std::string> choose_defaults() {
    std::vector<std::string> defaults{
        ucs::format("FI_MR_CACHE_MONITOR={}", choose_monitor()),
        // These providers abort if a peer, which may only be stopped, doesn't answer in time.
        "FI_PSM2_CONN_TIMEOUT=604800",
        "FI_PSM3_CONN_TIMEOUT=604800",
        // The shared memory of `efa` installs signal handlers and leaves files.
        "FI_EFA_ENABLE_SHM_TRANSFER=0",
        "FI_OPX_TID_DISABLE=1",
        "FI_OPX_EXPECTED_RECEIVE_ENABLE=0",
    };
    // No other provider may cache under the monitor that `opx` needs, and `opx` overrides a zero.
    if (has_omni_path())
        defaults.emplace_back("FI_MR_CACHE_MAX_COUNT=0");
    // `opx` names its files by the UUID, and can't replace those that another user has left. It
    // takes a job's own from these two launchers.
    if (!is_set("SLURM_JOB_ID") && !is_set("I_MPI_HYDRA_UUID"))
        defaults.push_back(ucs::format("FI_OPX_UUID={:08x}{:024x}", ::getuid(), 1));
    // `efa` aborts at a `fork` that it isn't prepared for, and refuses to prepare with huge pages.
    if (!is_set("FI_EFA_USE_HUGE_PAGE") && !is_set("RDMAV_HUGEPAGES_SAFE")) {
        defaults.emplace_back("FI_EFA_FORK_SAFE=1");
        if (fork_needs_protection())
            defaults.emplace_back("RDMAV_FORK_SAFE=1");
    }
    // Without a shared receive queue, `verbs;ofi_rxm` of 1.17 reposts a late arrival's buffer to a
    // connection that it has freed.
    if (ucs::any_file_matches("/sys/class/infiniband/*"))
        defaults.emplace_back("FI_OFI_RXM_USE_SRX=1");
    // Soft-RoCE, which alone has this file, has no completion queue for the usual 1,024 peers.
    if (ucs::any_file_matches("/sys/class/infiniband/*/parent"))
        defaults.emplace_back("FI_UNIVERSE_SIZE=64");
    return defaults;
}

/// Never destroyed, as `environ` and libfabric keep pointers into it.
struct Environments {
    std::mutex mutex;
    std::vector<std::string> defaults = choose_defaults();

    /// Each has room for the defaults, then the variables of the process, and a null.
    std::deque<std::vector<char*>> copies;
};

Environments& environments() {
    static auto& all = *new Environments;
    return all;
}

} // namespace

ProviderDefaults::ProviderDefaults() : lock_(environments().mutex) {
    auto& [mutex, defaults, copies] = environments();
    if (copies.empty() || environ != &copies.back()[defaults.size()]) {
        std::vector<char*> copy(defaults.size());
        for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable)
            copy.push_back(*variable);
        copy.push_back(nullptr);
        copies.push_back(std::move(copy));
    }
    with_defaults_ = without_defaults_ = &copies.back()[defaults.size()];
    for (std::string& variable : defaults)
        if (!is_set(variable.substr(0, variable.find('=')).c_str()))
            *--with_defaults_ = variable.data();
    std::atomic_ref(environ).store(with_defaults_);
}

ProviderDefaults::~ProviderDefaults() {
    if (std::atomic_ref(environ).compare_exchange_strong(with_defaults_, without_defaults_))
        return;
    // A provider has called `setenv`, which has moved the defaults to an array of its own.
    for (const std::string& variable : environments().defaults) {
        std::array<char, 64> name{};
        const std::size_t size = variable.copy(name.data(), variable.find('='));
        if (std::getenv(name.data()) == &variable[size + 1])
            ::unsetenv(name.data());
    }
}

bool allows_userfaultfd() noexcept {
    // Not every release asks for user mode only, which an ordinary user may always have.
    const int flags = O_CLOEXEC | (fi().version() >= FI_VERSION(2, 0) ? UFFD_USER_MODE_ONLY : 0);
    return !ucs::is_fatal_call(SYS_userfaultfd) &&
           ucs::Fd(static_cast<int>(::syscall(SYS_userfaultfd, flags)));
}

} // namespace weft::ofi
