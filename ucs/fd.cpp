#include "ucs/fd.hpp"

#include <sys/resource.h>

#include <cerrno>

namespace weft::ucs {

Error descriptor_error(const char* call, int error) {
    rlimit limit{};
    if (error == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0)
        return {UCS_ERR_EXCEEDS_LIMIT,
                "{} failed: this process is at its limit of {} open files; raise `ulimit -n`", call,
                limit.rlim_cur};
    return {UCS_ERR_IO_ERROR, "{} failed: {}", call, errno_text(error)};
}

Fd checked_descriptor(const char* call, int fd) {
    if (fd < 0)
        throw descriptor_error(call, errno);
    return Fd(fd);
}

int write_all(int fd, std::string_view text) noexcept {
    while (!text.empty()) {
        const ssize_t written = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
        if (written <= 0)
            return written == 0 ? EIO : errno;
        text.remove_prefix(static_cast<std::size_t>(written));
    }
    return 0;
}

} // namespace weft::ucs
