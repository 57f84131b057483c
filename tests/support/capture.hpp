#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace weft::test {

/// While it lives, collects what is written to a descriptor, by child processes too.
class Capture {
public:
    explicit Capture(int fd = STDERR_FILENO) : fd_(fd), original_(::dup(fd)) {
        std::fflush(nullptr);
        const int memory = ::memfd_create("capture", 0);
        ::fcntl(memory, F_SETFL, O_APPEND);
        ::dup2(memory, fd_);
        ::close(memory);
    }

    ~Capture() {
        std::fflush(nullptr);
        ::dup2(original_, fd_);
        ::close(original_);
    }

    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;

    std::string text() const {
        std::fflush(nullptr);
        std::string all(static_cast<std::size_t>(::lseek(fd_, 0, SEEK_END)), '\0');
        return ::pread(fd_, all.data(), all.size(), 0) < 0 ? std::string() : all;
    }

private:
    int fd_;
    int original_;
};

} // namespace weft::test
