#pragma once

#include "ucs/bytes.hpp"
#include "ucs/clock.hpp"
#include "ucs/error.hpp"
#include "ucs/fd.hpp"
#include "ucs/net/socket_address.hpp"

#include <sys/syscall.h>

/// TCP sockets. None blocks, raises `SIGPIPE`, waits for Nagle's timer or survives `exec`.
namespace weft::ucs::net {

/// The process or the host has run out of something that may come back: descriptors, memory, epoll
/// watches or ephemeral ports. The message names the limit.
class Shortage : public Error {
public:
    explicit Shortage(const Error& cause) noexcept : Error(cause) {}

    /// How long to wait before trying again.
    static constexpr Duration pause = std::chrono::milliseconds(50);
};

/// Throws `Shortage` if that is what the `errno` of a call on a socket or an epoll set means.
void check_for_shortage(const char* call, int error);

/// Warns, once in a process for each cause, that connections are waiting for a shortage to pass.
void warn_of_shortage(const char* cause) noexcept;

/// Throws `ucs::Error`, with `UCS_ERR_BUSY` if the port is taken and `UCS_ERR_INVALID_ADDR` if the
/// address is not this host's.
Fd listen_on(const SocketAddress& address);

/// Begins to connect, from `from` if that is given. The socket becomes writable when the attempt
/// has ended. Throws `Shortage`, or `ucs::Error` if there is no such socket to be had; `error` gets
/// the `errno` of an attempt that failed at once, or zero.
Fd start_connecting(const SocketAddress& from, const SocketAddress& to, int& error);

/// Has the kernel probe a silent peer, and fail the socket if its host doesn't answer. That takes
/// about twice `interval`.
void keep_alive(int socket, Duration interval) noexcept;

/// Has closing the socket reset its connection, and drop what it has not sent.
void reset_on_close(int socket) noexcept;

void set_option(int socket, int level, int name, int value) noexcept;

/// `send` and `recv` for the data path. Those of libc are cancellation points, which costs two
/// atomic operations a call once a process has threads.
inline ssize_t send_some(int socket, Bytes bytes) noexcept {
    return ::syscall(SYS_sendto, long{socket}, bytes.data(), bytes.size(), long{MSG_NOSIGNAL},
                     nullptr, 0L);
}

inline ssize_t receive_some(int socket, std::span<std::byte> room) noexcept {
    return ::syscall(SYS_recvfrom, long{socket}, room.data(), room.size(), 0L, nullptr, nullptr);
}

/// For handshakes, whose records always fit the buffer of a new socket.
bool send_record(int socket, Bytes record) noexcept;

/// For a socket on which nothing more is expected: whether the peer has sent something all the
/// same, or the connection has ended.
bool has_input_or_ended(int socket) noexcept;

} // namespace weft::ucs::net
