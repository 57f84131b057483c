#include "ucs/host.hpp"

#include "ucs/bytes.hpp"
#include "ucs/clock.hpp"
#include "ucs/mapping.hpp"
#include "ucs/siphash.hpp"

#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace weft::ucs {

namespace {

bool read_urandom(std::uint64_t& word) noexcept {
    const Fd device(::open("/dev/urandom", O_RDONLY | O_CLOEXEC | O_NOCTTY));
    struct stat kind {};
    return device && ::fstat(device.get(), &kind) == 0 && S_ISCHR(kind.st_mode) &&
           TEMP_FAILURE_RETRY(::read(device.get(), &word, sizeof word)) == sizeof word;
}

/// A random number that needs no system call or descriptor. The key is the 16 random bytes that the
/// kernel gives every program. The other inputs only keep draws distinct, in forked children too.
std::uint64_t derive_from_exec_seed() noexcept {
    static constinit std::atomic<std::uint64_t> draws{0};
    std::array<std::uint64_t, 2> key{};
    std::memcpy(key.data(), reinterpret_cast<const void*>(::getauxval(AT_RANDOM)), sizeof key);
    const std::array input{draws++, static_cast<std::uint64_t>(::getpid()),
                           static_cast<std::uint64_t>(now().time_since_epoch().count())};
    return siphash(key, input);
}

} // namespace

std::uint64_t random_id() noexcept {
    std::uint64_t id = 0;
    if (TEMP_FAILURE_RETRY(::getrandom(&id, sizeof id, 0)) != sizeof id && !read_urandom(id))
        id = derive_from_exec_seed();
    return id != 0 ? id : 1;
}

std::uint64_t process_id() {
    // The kernel zeroes this page in a child, however that was forked.
    static auto& id = *[] {
        // Never destroyed, as threads may ask during exit, and not on the heap, where it would
        // leak.
        alignas(Mapping) static std::byte storage[sizeof(Mapping)];
        std::byte* page = (new (storage) Mapping(sizeof(std::uint64_t)))->base();
        ::madvise(page, sizeof(std::uint64_t), MADV_WIPEONFORK);
        return new (page) std::atomic<std::uint64_t>;
    }();
    if (std::uint64_t unset = 0; id == unset)
        id.compare_exchange_strong(unset, random_id());
    return id;
}

std::uint64_t boot_id() {
    std::uint64_t id = 0;
    for (const char digit : read_line("/proc/sys/kernel/random/boot_id"))
        id = (id ^ static_cast<unsigned char>(digit)) * 0x100000001b3;
    return id;
}

std::uint32_t namespace_id(const char* kind) {
    struct stat status {};
    if (::stat(ucs::format("/proc/thread-self/ns/{}", kind).c_str(), &status) != 0)
        return 0;
    return static_cast<std::uint32_t>(status.st_ino);
}

std::size_t core_cache_size() noexcept {
    // Asked of libc rather than hwloc, whose discovery costs more than all the rest of start-up.
    static const long size = ::sysconf(_SC_LEVEL2_CACHE_SIZE);
    return size > 0 ? static_cast<std::size_t>(size) : MiB;
}

std::size_t lockable_memory() noexcept {
    rlimit limit{};
    if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> data{};
    const bool exempt = ::syscall(SYS_capget, &header, data.data()) == 0 &&
                        (data[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
    // The capability counts only in the first user namespace, whose number is fixed.
    constexpr std::uint32_t first_user_namespace = 0xeffffffd;
    struct stat users {};
    const bool nested =
        ::stat("/proc/self/ns/user", &users) == 0 && users.st_ino != first_user_namespace;
    return exempt && !nested ? SIZE_MAX : limit.rlim_cur;
}

bool any_file_matches(const char* pattern) noexcept {
    glob_t found{};
    errno = 0;
    const bool any = ::glob(pattern, GLOB_NOSORT, nullptr, &found) == 0;
    const bool unknown = !any && (errno == EMFILE || errno == ENFILE);
    ::globfree(&found);
    return any || unknown;
}

std::string read_line(const char* path) {
    const Fd file(::open(path, O_RDONLY | O_CLOEXEC));
    std::array<char, 256> text{};
    const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : 0;
    const std::string_view all(text.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
    return std::string(all.substr(0, all.find('\n')));
}

std::string short_host_name() {
    utsname system{};
    ::uname(&system);
    const std::string name = system.nodename;
    return name.substr(0, name.find('.'));
}

std::string fill_in_process(std::string_view pattern) {
    std::string path;
    while (!pattern.empty()) {
        const bool host = pattern.starts_with("%h");
        if (host || pattern.starts_with("%p")) {
            path += host ? short_host_name() : std::to_string(::getpid());
            pattern.remove_prefix(2);
        } else {
            path += pattern.front();
            pattern.remove_prefix(1);
        }
    }
    return path;
}

} // namespace weft::ucs
