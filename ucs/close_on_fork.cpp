#include "ucs/close_on_fork.hpp"

#include "ucs/format.hpp"
#include "ucs/memory_map.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <mutex>

namespace weft::ucs {

namespace {

/// Held across `fork`, so that the child finds the list whole.
std::mutex private_descriptors_mutex;

/// Never destroyed, as a context may outlive this library's static objects.
List<CloseOnFork>& private_descriptors() {
    static auto& list = *new List<CloseOnFork>;
    return list;
}

std::string device_path_of(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0 || !S_ISCHR(status.st_mode))
        return {};
    std::array<char, PATH_MAX> path{};
    const ssize_t size =
        ::readlink(ucs::format("/proc/self/fd/{}", fd).c_str(), path.data(), path.size());
    return size > 0 ? std::string(path.data(), size) : std::string();
}

} // namespace

CloseOnFork::CloseOnFork(int fd) : fd_(fd), device_path_(device_path_of(fd)) {
    List<CloseOnFork>& list = private_descriptors();
    static const int error =
        ::pthread_atfork([] { private_descriptors_mutex.lock(); },
                         [] { private_descriptors_mutex.unlock(); }, close_all_in_child);
    if (error != 0)
        throw std::bad_alloc();
    ::fcntl(fd, F_SETFD, FD_CLOEXEC); // `posix_spawn` and `vfork` run no handler.
    const std::lock_guard lock(private_descriptors_mutex);
    list.push_new(*this);
}

CloseOnFork::~CloseOnFork() {
    const std::lock_guard lock(private_descriptors_mutex);
    unlink();
}

void CloseOnFork::close_all_in_child() noexcept {
    const std::lock_guard lock(private_descriptors_mutex, std::adopt_lock);
    List<CloseOnFork>& list = private_descriptors();
    bool has_devices = false;
    for (const CloseOnFork& entry : list) {
        // Closed first, so that there is a descriptor to spare. The number stays taken, because the
        // owner's exit handlers may close it.
        ::close(entry.fd_);
        if (const int null = ::open("/dev/null", O_RDWR | O_CLOEXEC); null != entry.fd_) {
            ::dup3(null, entry.fd_, O_CLOEXEC);
            ::close(null);
        }
        has_devices = has_devices || !entry.device_path_.empty();
    }
    if (has_devices)
        for_each_memory_area([&](const MemoryArea& area) {
            for (const CloseOnFork& entry : list)
                if (!area.path.empty() && area.path == entry.device_path_)
                    static_cast<void>(::mmap(reinterpret_cast<void*>(area.begin),
                                             area.end - area.begin, PROT_READ | PROT_WRITE,
                                             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            return true;
        });
    while (CloseOnFork* entry = list.first())
        entry->unlink();
}

} // namespace weft::ucs
