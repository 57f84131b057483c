#pragma once

#include "ucs/error.hpp"
#include "ucs/fd.hpp"

#include <cstddef>
#include <cstdint>
#include <string>

namespace weft::ucs {

/// A number that no other process will pick or can guess, and never zero. It comes from the
/// kernel's generator even where `getrandom` is denied.
std::uint64_t random_id() noexcept;

/// Tells this process from every other, also from a forked child or across PID namespaces.
std::uint64_t process_id();

/// An id that is the same in every process under one running kernel; zero if unknown.
std::uint64_t boot_id();

/// The host's name without its domain.
std::string short_host_name();

/// Replaces `%h` in a file's name with the host, and `%p` with the process id.
std::string fill_in_process(std::string_view pattern);

/// Identifies this thread's namespace of a kind such as "ipc" or "net"; zero if unknown.
std::uint32_t namespace_id(const char* kind);

inline std::size_t page_size() noexcept {
    static const auto size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    return size;
}

/// Whether this many processes outnumber the host's CPUs.
inline bool exceeds_cpus(std::size_t processes) noexcept {
    return processes > 1 && processes > static_cast<std::size_t>(::sysconf(_SC_NPROCESSORS_ONLN));
}

/// The size of the largest cache that is private to a core.
std::size_t core_cache_size() noexcept;

/// Bytes that this process may pin; `SIZE_MAX` without a limit.
std::size_t lockable_memory() noexcept;

/// Whether a shell pattern matches any file; also if that can't be told for want of descriptors.
bool any_file_matches(const char* pattern) noexcept;

/// The first line of a small file such as a sysctl; empty if it can't be read.
std::string read_line(const char* path);

} // namespace weft::ucs
