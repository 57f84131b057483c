#pragma once

#include "tests/protocol/support/expect.hpp"

#include <ucp/api/ucp.h>

#include <netinet/in.h>

#include <optional>
#include <string>
#include <vector>

namespace weft::test {

/// A port on loopback.
class Loopback {
public:
    explicit Loopback(std::uint16_t port = 0, int family = AF_INET);
    explicit Loopback(const sockaddr_storage& storage) : storage_(storage) {}

    operator ucs_sock_addr_t() const;
    std::uint16_t port() const;
    int family() const { return storage_.ss_family; }

private:
    sockaddr_storage storage_{};
};

/// A plain TCP socket on loopback, which plays a stranger. Every wait throws when its time runs
/// out.
class Socket {
public:
    static Socket connected_to(const Loopback& address);
    static Socket listening(const Loopback& address = Loopback());

    Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Socket& operator=(Socket&&) = delete;
    ~Socket();

    Loopback address() const;
    Socket accept() const;
    bool has_news() const;

    void write(std::string_view bytes) const;
    /// Fewer only if the connection ends.
    std::string read(std::size_t size) const;
    std::string read_to_end() const { return read(SIZE_MAX); }

private:
    explicit Socket(int fd) : fd_(fd) {}

    int fd_;
};

/// The TCP sockets that this process has open.
struct OpenSockets {
    std::vector<Loopback> listening;
    std::size_t connected = 0;
};
OpenSockets open_sockets();

} // namespace weft::test
