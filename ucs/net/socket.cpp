#include "ucs/net/socket.hpp"

#include "ucs/fd.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

namespace weft::ucs::net {

namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Accepted sockets inherit the options.
Fd open_socket(const SocketAddress& address) {
    Fd socket =
        checked_descriptor("socket", ::socket(address.family(), SOCK_STREAM | socket_flags, 0));
    set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    // Loopback is never congested, yet BBR would pace it. Every kernel lets every user have Reno.
    if (constexpr std::string_view unpaced = "reno"; address.is_loopback())
        ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
    return socket;
}

Error binding_error(const SocketAddress& address, int error) {
    if (error == EADDRINUSE)
        return {UCS_ERR_BUSY, "{} is in use; choose another port", address.to_string()};
    if (error == EADDRNOTAVAIL)
        return {UCS_ERR_INVALID_ADDR, "{} is not an address of this host; see `ip address`",
                address.with_port(0).to_string()};
    return {UCS_ERR_IO_ERROR, "can't bind to {}: {}", address.to_string(), errno_text(error)};
}

} // namespace

Fd listen_on(const SocketAddress& address) {
    Fd socket = open_socket(address);
    // The ended connections of an earlier run must not keep its port taken.
    set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (::bind(socket.get(), address.get(), address.size()) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0)
        throw binding_error(address, errno);
    return socket;
}

Fd accept_from(int listener) {
    Fd socket(::accept4(listener, nullptr, nullptr, socket_flags));
    // Any other error belongs to that one connection, which is gone.
    if (!socket && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM))
        throw descriptor_error("accepting a connection", errno);
    return socket;
}

Fd start_connecting(const SocketAddress& from, const SocketAddress& to, int& error) {
    Fd socket = open_socket(to);
    if (from) {
        // A port that is chosen at `connect` can serve many destinations.
        set_option(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
        if (from.port() != 0)
            set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
        if (::bind(socket.get(), from.get(), from.size()) != 0)
            throw binding_error(from, errno);
    }
    error = ::connect(socket.get(), to.get(), to.size()) == 0 || errno == EINPROGRESS ? 0 : errno;
    return socket;
}

void keep_alive(int socket, Duration interval) noexcept {
    if (interval == Duration::max())
        return;
    constexpr int probes = 4;
    constexpr std::int64_t kernel_limit = 32767;
    const auto seconds = static_cast<int>(std::clamp<std::int64_t>(
        std::chrono::ceil<std::chrono::seconds>(interval).count(), 1, kernel_limit));
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / probes, 1));
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void set_option(int socket, int level, int name, int value) noexcept {
    ::setsockopt(socket, level, name, &value, sizeof value);
}

bool send_record(int socket, Bytes record) noexcept {
    return ::send(socket, record.data(), record.size(), MSG_NOSIGNAL) == std::ssize(record);
}

Reading read_record(int socket, std::span<std::byte> record, std::size_t& filled) noexcept {
    errno = 0;
    const ssize_t count = ::recv(socket, record.data() + filled, record.size() - filled, 0);
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR) ? Reading::partial : Reading::ended;
    filled = (filled + count) % record.size();
    return filled == 0 ? Reading::whole : Reading::partial;
}

} // namespace weft::ucs::net
