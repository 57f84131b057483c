#include "ucs/log_output.hpp"

#include "ucs/fd.hpp"
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace weft::ucs::log::output {
namespace {

constinit std::atomic<int> current{STDERR_FILENO};

/// The number of the first log file. It is never closed: later files take it over.
constinit std::atomic<int> file_number{-1};

int open_file(const char* path) {
    const int fd = ::open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    int number = -1;
    if (fd < 0 || file_number.compare_exchange_strong(number, fd))
        return fd;
    // The two are equal if the host has closed every descriptor, as a daemon does.
    if (fd != number) {
        number = ::dup3(fd, number, O_CLOEXEC);
        ::close(fd);
    }
    return number;
}

} // namespace

int open(const std::string& name) {
    const int fd = ::strcasecmp(name.c_str(), "stderr") == 0   ? STDERR_FILENO
                   : ::strcasecmp(name.c_str(), "stdout") == 0 ? STDOUT_FILENO
                                                               : open_file(name.c_str());
    if (fd < 0)
        return errno;
    current = fd;
    return 0;
}

void write(std::string_view line) noexcept {
    write_all(current, line);
}

} // namespace weft::ucs::log::output
