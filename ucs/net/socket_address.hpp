#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace weft::ucs::net {

/// An IPv4 or IPv6 address with a port, or none.
class SocketAddress {
public:
    SocketAddress() = default;

    /// `ip` has 4 or 16 bytes.
    SocketAddress(std::span<const std::byte> ip, std::uint16_t port) noexcept;

    /// Nothing if it is null, of another family, or too short for its own.
    static std::optional<SocketAddress> from(const sockaddr* address, std::size_t size) noexcept;

    /// The two ends of a socket; none on an error.
    static SocketAddress local_of(int socket) noexcept;
    static SocketAddress peer_of(int socket) noexcept;

    explicit operator bool() const noexcept { return family() != AF_UNSPEC; }
    int family() const noexcept { return v6_.sin6_family; }
    const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&v6_); }
    socklen_t size() const noexcept { return family() == AF_INET ? sizeof v4_ : sizeof v6_; }
    void copy_to(sockaddr_storage& storage) const noexcept;

    std::span<const std::byte> ip() const noexcept;
    std::uint16_t port() const noexcept { return ntohs(v6_.sin6_port); }
    SocketAddress with_port(std::uint16_t port) const noexcept;

    bool is_loopback() const noexcept;
    bool is_link_local() const noexcept;
    bool same_ip(const SocketAddress& other) const noexcept;
    bool shares_prefix(const SocketAddress& other, unsigned bits) const noexcept;

    /// `192.0.2.1:80` or `[2001:db8::1]:80`; without a port, the bare address.
    std::string to_string() const;

private:
    // Family and port are at the same place in both.
    union {
        sockaddr_in6 v6_{};
        sockaddr_in v4_;
    };
};

} // namespace weft::ucs::net
