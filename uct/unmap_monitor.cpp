#include "uct/unmap_monitor.hpp"

#include "ucs/bytes.hpp"
#include "ucs/host.hpp"
#include "ucs/memory_map.hpp"
#include "ucs/seccomp.hpp"
#include "ucs/thread.hpp"
#include "ucs/userfaultfd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>

namespace weft::uct {

namespace {

using ucs::page_size;

bool is_private(Pages pages) noexcept {
    constexpr std::uint64_t present = std::uint64_t{1} << 63;
    constexpr std::uint64_t file_or_shared = std::uint64_t{1} << 61;
    const ucs::Fd map(::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    std::array<std::uint64_t, 512> entries{};
    for (std::uintptr_t page = pages.begin / page_size(); page < pages.end / page_size();) {
        const std::span part(entries.data(),
                             std::min(entries.size(), pages.end / page_size() - page));
        if (::pread(map.get(), part.data(), part.size_bytes(),
                    static_cast<off_t>(page * sizeof part[0])) !=
                static_cast<ssize_t>(part.size_bytes()) ||
            std::ranges::any_of(part, [](std::uint64_t entry) {
                return (entry & (present | file_or_shared)) != present;
            }))
            return false;
        page += part.size();
    }
    return true;
}

} // namespace

Pages Pages::around(std::span<const std::byte> bytes) noexcept {
    const std::uintptr_t first = ucs::address_of(bytes.data());
    return {first - first % page_size(), ucs::align_up(first + bytes.size(), page_size())};
}

std::optional<Pages> Pages::whole_mappings() const noexcept {
    Pages whole = *this;
    const bool known = ucs::for_each_memory_area([&](const ucs::MemoryArea& area) {
        if (area.begin < end && area.end > begin)
            whole = {std::min(whole.begin, area.begin), std::max(whole.end, area.end)};
        return area.end < end;
    });
    return known ? std::optional(whole) : std::nullopt;
}

bool gpu_needs_unwatched_memory(const std::string& root) {
    const auto line_of = [&](const char* path) { return ucs::read_line((root + path).c_str()); };
    // The module with the parameter may be loaded only when a program starts CUDA.
    return line_of("/proc/driver/nvidia/version").find("Open Kernel Module") != std::string::npos &&
           line_of("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm") != "Y";
}

UnmapMonitor::UnmapMonitor() noexcept {
    problem_ = open(fd_);
    if (problem_ != 0)
        return;
    try {
        ucs::start_thread("weft-unmaps", [this] { run(); }).detach();
        running_.wait(false); // Starting a thread may free memory.
    } catch (const std::exception&) {
        problem_ = EAGAIN;
    }
}

int UnmapMonitor::open(ucs::Fd& fd) noexcept {
    if (ucs::is_fatal_call(SYS_userfaultfd))
        return EPERM;
    // An ordinary user may have one for faults in user mode, and none at all are asked for.
    fd = ucs::Fd(
        static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
    uffdio_api api{.api = UFFD_API,
                   .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                               UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP};
    if (!fd || ::ioctl(fd.get(), UFFDIO_API, &api) != 0)
        return errno;
    // Without write protection, an older kernel agrees and then refuses every `watch`.
    return (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) != 0 ? 0 : EOPNOTSUPP;
}

bool UnmapMonitor::is_available() noexcept {
    ucs::Fd probe;
    return open(probe) == 0;
}

std::optional<Pages> UnmapMonitor::watch(Pages pages) const noexcept {
    const std::optional<Pages> mappings =
        problem_ == 0 && is_private(pages) ? pages.whole_mappings() : std::nullopt;
    if (!mappings)
        return std::nullopt;
    // In this mode only pages that it protects would fault, and it protects none.
    uffdio_register request{{mappings->begin, mappings->size()}, UFFDIO_REGISTER_MODE_WP};
    return ::ioctl(fd_.get(), UFFDIO_REGISTER, &request) == 0 ? mappings : std::nullopt;
}

void UnmapMonitor::unwatch(Pages mappings) const noexcept {
    uffdio_range range{mappings.begin, mappings.size()};
    ::ioctl(fd_.get(), UFFDIO_UNREGISTER, &range);
}

bool UnmapMonitor::vouches_for(std::uintptr_t page) const noexcept {
    // Filling a page that is there does nothing. The error is another while an event is on its way,
    // or if the mapping is not watched.
    uffdio_zeropage request{{page, page_size()}, UFFDIO_ZEROPAGE_MODE_DONTWAKE};
    return ::ioctl(fd_.get(), UFFDIO_ZEROPAGE, &request) != 0 && errno == EEXIST;
}

std::span<const Pages> UnmapMonitor::take_changes(Log& room) noexcept {
    const std::lock_guard lock(mutex_);
    std::copy_n(log_.begin(), logged_, room.begin());
    return std::span(room).first(std::exchange(logged_, 0));
}

void UnmapMonitor::run() noexcept {
    running_ = true;
    running_.notify_one();
    for (pollfd watched{fd_.get(), POLLIN, 0}; (watched.revents & POLLNVAL) == 0;
         ::poll(&watched, 1, -1)) {
        const std::lock_guard lock(mutex_);
        uffd_msg event{};
        if (::read(fd_.get(), &event, sizeof event) != sizeof event)
            continue;
        if (logged_ == log_.size())
            log_.back() = {0, UINTPTR_MAX};
        else if (event.event == UFFD_EVENT_REMAP)
            log_[logged_++] = {event.arg.remap.from, event.arg.remap.from + event.arg.remap.len};
        else
            log_[logged_++] = {event.arg.remove.start, event.arg.remove.end};
    }
}

} // namespace weft::uct
