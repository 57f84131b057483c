#pragma once

#include "ucs/net/handshake.hpp"

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

namespace weft::ucs::net {

/// The listening side of a handshake. It owns the listening sockets and the connections that have
/// not passed the handshake yet. It bounds their number and their time, and pauses during a
/// shortage of descriptors or memory. A `Responder` speaks the protocol on each connection.
///
/// It has no thread and no lock. Its owner calls `on_ready` for the sockets that it was asked to
/// watch, and `on_time` by `deadline`, which any call may change.
class Acceptor {
public:
    struct Limits {
        /// Past this many connections that are not identified, the oldest is dropped.
        std::size_t most_strangers;
        /// For a connection to be identified, and again for it to pass.
        Duration timeout = Duration::max();
        /// After a shortage of this length, the connections that wait in the kernel are reset.
        Duration shortage_timeout = Duration::max();
        /// As in `keep_alive`, for every accepted socket.
        Duration keepalive = Duration::max();
    };

    /// The protocol on one accepted connection. Neither function may call the acceptor.
    class Responder {
    public:
        enum class Step {
            waiting,
            identified, ///< The peer has shown that it is no stranger. This comes at most once.
            passed,
            refused,
        };

        virtual ~Responder() = default;

        /// Runs when the connection is new, and then whenever its socket may be readable.
        virtual Step advance(Handshake& handshake) noexcept = 0;

        /// Gets the socket, which is no longer watched. It may throw `std::bad_alloc`.
        virtual void on_passed(Fd socket) = 0;
    };

    class Owner {
    public:
        /// Throws `std::bad_alloc`.
        virtual std::unique_ptr<Responder> make_responder() = 0;

        /// As in `EventSet`.
        virtual bool watch(int fd, std::uint32_t events) noexcept = 0;
        virtual void unwatch(int fd) noexcept = 0;

    protected:
        ~Owner() = default;
    };

    Acceptor(Owner& owner, const Preamble& preamble, const Limits& limits) noexcept
        : owner_(owner), preamble_(preamble), limits_(limits) {}

    /// Takes a socket from `listen_on`. Throws `ucs::Error` or `std::bad_alloc`.
    void add_listener(Fd listener);

    /// Unwatches every socket and shuts it down, which closing doesn't while a forked child has it.
    void stop() noexcept;

    /// It ignores a descriptor that is not its own.
    void on_ready(int fd) noexcept;
    void on_time(Time now) noexcept;
    Time deadline() const noexcept;

private:
    struct Connection;
    using Connections = std::list<Connection>;

    struct Connection {
        std::unique_ptr<Responder> responder;
        Connections* list = nullptr; ///< `strangers_` or `identified_`
        Fd socket;
        Handshake handshake;
        Time deadline;
    };

    void accept(int listener);
    void advance(Connections::iterator connection);
    Connection remove(Connections::iterator connection) noexcept;
    void drop(Connections::iterator connection) noexcept;
    void pause(const char* cause) noexcept;
    void resume(Time now) noexcept;
    void watch_listeners(std::uint32_t events) noexcept;

    Owner& owner_;
    Preamble preamble_;
    Limits limits_;
    std::vector<Fd> listeners_;
    Connections strangers_;  ///< the oldest first
    Connections identified_; ///< likewise
    std::unordered_map<int, Connections::iterator> by_fd_;
    Time paused_until_ = never; ///< `never` while it accepts
    Duration paused_for_{};     ///< in all, since a connection was last accepted
};

} // namespace weft::ucs::net
