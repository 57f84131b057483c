#pragma once

#include "ucs/error.hpp"

#include <unistd.h>

#include <utility>

namespace weft::ucs {

/// Owns a file descriptor.
class Fd {
public:
    Fd() = default;
    explicit Fd(int fd) noexcept : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd() {
        if (fd_ >= 0)
            ::close(fd_);
    }

    int get() const noexcept { return fd_; }
    explicit operator bool() const noexcept { return fd_ >= 0; }

private:
    int fd_ = -1;
};

/// The error for a call that failed to make a descriptor, naming the limit if that was the cause.
Error descriptor_error(const char* call, int error);

/// Wraps the result of a call that makes a descriptor. Throws `descriptor_error` if it is negative.
Fd checked_descriptor(const char* call, int fd);

/// Writes all of the text. Returns zero, or the `errno` that stopped it.
int write_all(int fd, std::string_view text) noexcept;

} // namespace weft::ucs
