#pragma once

#include "transports/tcp/connect_attempt.hpp"
#include "ucs/net/acceptor.hpp"

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace weft::tcp {

/// Makes a port's connections, both ways, on the service thread, so that neither owner has to be
/// polling. It owns the sockets until their handshakes end, and gives the port at most one
/// connection to each remote port. One mutex guards all of it.
class Connector final : private ucs::Service::Client, private ucs::net::Acceptor::Owner {
public:
    /// A handshake that has ended.
    struct Outcome {
        enum class Kind {
            connected,
            failed,
            refused,      ///< Our attempt failed, and the peer's host said that the port is gone.
            called_again, ///< The peer was turned away, as it has a connection already.
        };

        Kind kind = Kind::connected;
        PortId remote{};
        std::uint64_t megabits = 0;
        ucs::Fd socket;
        std::string reason; ///< why the attempt failed
        std::size_t early_sent = 0;
    };

    /// Starts listening. `notify` runs on any thread when there are outcomes to take. Throws
    /// `ucs::Error`.
    Connector(const Device& device, const Settings& settings, std::function<void()> notify);
    ~Connector();

    const PortAddress& address() const noexcept { return address_; }

    /// Begins to connect to a port, unless an attempt is under way. `early` is all that is to be
    /// written as soon as there is a connection, and replaces what was given before. False if
    /// there is an outcome to take instead. Throws `std::bad_alloc`.
    bool connect(const PortAddress& remote, ucs::Bytes early, bool guarded);

    /// Sets `ConnectAttempt::guarded` for an attempt that is under way.
    void guard(PortId remote) noexcept;

    /// Whether the peer's host has taken a connection of the attempt that is under way, or that has
    /// just succeeded.
    bool is_answered(PortId remote) noexcept;

    /// Stops connecting to that port, and allows a new connection with it.
    void forget(PortId remote) noexcept;

    /// A connection of the port to itself has two outcomes, one for each end.
    std::list<Outcome> take_outcomes() noexcept;

private:
    class Responder;

    void on_ready(int fd) noexcept override;
    void on_time(ucs::Time now) noexcept override;

    std::unique_ptr<ucs::net::Acceptor::Responder> make_responder() override;
    bool watch(int fd, std::uint32_t events) noexcept override {
        return service_.watch(fd, events);
    }
    void unwatch(int fd) noexcept override { service_.unwatch(fd); }

    void listen();
    void admit(ucs::Fd socket, const Credentials& credentials);
    void advance(PortId remote, ucs::Time now) noexcept;
    void end_attempt(PortId remote) noexcept;

    const Device& device_;
    const Settings& settings_;
    std::function<void()> notify_;
    PortAddress address_;

    std::mutex mutex_;
    ucs::net::Acceptor acceptor_;
    std::map<PortId, ConnectAttempt> attempts_;
    std::unordered_map<int, PortId> attempts_by_fd_;
    /// Memory ran out in some attempt, which `attempts_by_fd_` may therefore lack.
    bool must_advance_all_ = false;
    std::unordered_set<PortId> connected_;
    std::list<Outcome> outcomes_;

    ucs::Service service_{*this};
};

} // namespace weft::tcp
