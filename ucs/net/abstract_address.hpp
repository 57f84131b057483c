#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

namespace weft::ucs::net {

/// The address of a local socket that has no file. Making one allocates nothing.
class AbstractAddress {
public:
    explicit AbstractAddress(std::string_view name) noexcept
        : length_(1 + name.copy(address_.sun_path + 1, sizeof address_.sun_path - 1)) {}

    /// The name is the prefix, and then the number in hexadecimal.
    AbstractAddress(std::string_view prefix, std::uint64_t number) noexcept
        : AbstractAddress(prefix) {
        char* const path = address_.sun_path;
        length_ = std::to_chars(path + length_, std::end(address_.sun_path), number, 16).ptr - path;
    }

    const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address_); }
    socklen_t size() const noexcept {
        return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length_);
    }

private:
    sockaddr_un address_{.sun_family = AF_UNIX};
    std::size_t length_; ///< of the path, with the null that starts it
};

} // namespace weft::ucs::net
