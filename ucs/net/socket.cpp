#include "ucs/net/socket.hpp"

#include "ucs/fd.hpp"
#include "ucs/log.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

namespace weft::ucs::net {

namespace {

/// Accepted sockets inherit the options.
Fd open_socket(const SocketAddress& address) {
    Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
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
        log::warn_once(ucs::format("connections have to wait, because {}", cause));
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

void reset_on_close(int socket) noexcept {
    const linger none{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

void set_option(int socket, int level, int name, int value) noexcept {
    ::setsockopt(socket, level, name, &value, sizeof value);
}

bool send_record(int socket, Bytes record) noexcept {
    return ::send(socket, record.data(), record.size(), MSG_NOSIGNAL) == std::ssize(record);
}

bool has_input_or_ended(int socket) noexcept {
    std::byte unexpected{};
    return ::recv(socket, &unexpected, 1, 0) >= 0 || (errno != EAGAIN && errno != EINTR);
}

} // namespace weft::ucs::net
