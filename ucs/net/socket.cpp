#include "ucs/net/socket.hpp"

#include "ucs/fd.hpp"
#include "ucs/log.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

namespace weft::ucs::net {

namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Accepted sockets inherit the options.
Fd open_socket(const SocketAddress& address) {
    Fd socket(::socket(address.family(), SOCK_STREAM | socket_flags, 0));
    if (const int error = errno; !socket) {
        check_for_shortage("socket", error);
        throw descriptor_error("socket", error);
    }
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

void check_for_shortage(const char* call, int error) {
    const auto shortage = [&](Status status, const char* cause) {
        return Shortage({status, "{} failed: {}", call, cause});
    };
    switch (error) {
    case EMFILE: throw Shortage(descriptor_error(call, error));
    case ENFILE:
        throw shortage(UCS_ERR_EXCEEDS_LIMIT,
                       "this host is at its limit of open files; raise the sysctl fs.file-max");
    case ENOSPC:
        throw shortage(UCS_ERR_EXCEEDS_LIMIT, "this user is at the limit of epoll watches; raise "
                                              "the sysctl fs.epoll.max_user_watches");
    case ENOBUFS:
    case ENOMEM:
        throw shortage(UCS_ERR_NO_MEMORY, "the kernel is out of memory for sockets; check the "
                                          "job's memory limit and the sysctl net.ipv4.tcp_mem");
    default: return;
    }
}

void warn_of_shortage(const char* cause) noexcept {
    try {
        log::warn_once(format("connections have to wait, because {}", cause));
    } catch (const std::bad_alloc&) {
        // The next attempt warns.
    }
}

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
    if (!socket)
        check_for_shortage("accepting a connection", errno);
    return socket;
}

void reset_waiting_connections(int listener) noexcept {
    const SocketAddress address = SocketAddress::local_of(listener);
    ::shutdown(listener, SHUT_RDWR);
    // A port that the kernel chose is given up by the shutdown. Any other is still bound.
    if (::bind(listener, address.get(), address.size()) == 0 || errno == EINVAL)
        ::listen(listener, SOMAXCONN);
}

Fd start_connecting(const SocketAddress& from, const SocketAddress& to, int& error) {
    Fd socket = open_socket(to);
    if (from) {
        // A port that is chosen at `connect` can serve many destinations.
        set_option(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
        if (from.port() != 0)
            set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
        if (::bind(socket.get(), from.get(), from.size()) != 0) {
            const int cause = errno;
            check_for_shortage("bind", cause);
            throw binding_error(from, cause);
        }
    }
    error = ::connect(socket.get(), to.get(), to.size()) == 0 || errno == EINPROGRESS ? 0 : errno;
    check_for_shortage("connect", error);
    // IPv6 gives the same error when this host has no address to send from.
    if (error == EADDRNOTAVAIL && from.port() == 0 && (from || to.family() == AF_INET))
        throw Shortage({UCS_ERR_EXCEEDS_LIMIT,
                        "connect failed: this host is out of ephemeral "
                        "ports; widen the sysctl net.ipv4.ip_local_port_range"});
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
