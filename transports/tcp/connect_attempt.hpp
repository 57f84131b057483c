#pragma once

#include "transports/tcp/device.hpp"
#include "transports/tcp/settings.hpp"
#include "ucs/fd.hpp"
#include "ucs/service.hpp"

namespace weft::tcp {

/// The connecting side of a handshake. It tries the routes to one remote port in turn, and owns the
/// socket until that is released. Only the `Connector` uses it, under its lock.
///
/// Waits are counted in pauses rather than on the clock, so time for which this process is stopped
/// doesn't use them up.
class ConnectAttempt {
public:
    /// On each route it goes through the first five in order. From any of the first four, a setback
    /// leads back to `pausing`, and from there to `failed` when no route is left.
    enum class State {
        pausing, ///< It has no socket, and connects at the deadline.
        connecting,
        awaiting_response,
        awaiting_verdict,
        established,
        failed,
    };

    ConnectAttempt(const Device& device, const Settings& settings, const ucs::Service& service,
                   const PortAddress& own, const PortAddress& remote) noexcept;
    ~ConnectAttempt() { release_socket(); }

    /// Takes whatever steps are possible. Throws `std::bad_alloc`.
    void advance(ucs::Time now);

    State state() const noexcept { return state_; }
    bool has_ended() const noexcept { return state_ >= State::established; }
    int fd() const noexcept { return socket_.get(); }

    /// Whether a host has taken the connection, or the port has said to wait.
    bool is_answered() const noexcept {
        return state_ > State::connecting || crossed_for_ != ucs::Duration();
    }

    /// Whether some address has shown that the port is not there.
    bool was_refused() const noexcept { return refused_; }
    const PortAddress& remote() const noexcept { return remote_; }

    /// It must be advanced at this time, and whenever its socket is ready.
    ucs::Time deadline() const noexcept { return deadline_; }

    ucs::Fd release_socket() noexcept;

    /// Frames for whichever connection to the remote port comes about first.
    std::vector<std::byte> early;

    /// Somebody handles the peer's failure. Otherwise a peer whose host has taken the connection is
    /// waited for without limit, since it may be stopped.
    bool guarded = false;

    /// Why each route failed, once the state is `failed`.
    std::string take_reason() noexcept { return std::move(reason_); }

private:
    void connect(ucs::Time now);
    void send_greeting(ucs::Time now);
    void send_credentials(ucs::Time now);
    void read_verdict(ucs::Time now);
    void await_answer(State state, ucs::Time now) noexcept;
    void set_state(State next) noexcept;
    void pause(ucs::Time until) noexcept;
    void on_crossed(ucs::Time now);
    void on_dropped(ucs::Time now);
    void on_no_connection(ucs::Time now);
    void on_no_answer(ucs::Time now);
    void wait_for_shortage(ucs::Time now, std::string_view shortage);
    void find_routes() noexcept;
    void postpone_route(ucs::Time now) noexcept;
    void give_up_route(ucs::Time now, std::string_view why);
    void on_refused(ucs::Time now, std::string_view why);
    void on_unreachable(ucs::Time now, int error);

    const Device& device_;
    const Settings& settings_;
    const ucs::Service& service_;
    const PortAddress& own_;
    PortAddress remote_;
    Routes routes_;               ///< the one being tried is the first
    std::size_t route_count_ = 0; ///< of those that are left
    std::size_t postponed_ = 0;   ///< routes that were slow to connect
    std::size_t unanswered_ = 0;  ///< routes that took the connection and stayed silent
    unsigned attempts_ = 0;       ///< on this route
    ucs::Duration short_for_{};   ///< spent waiting for a shortage to pass
    ucs::Duration crossed_for_{}; ///< spent waiting for the peer's own attempt
    ucs::Duration down_for_{};    ///< spent waiting for our interface to come up
    bool refused_ = false;

    State state_ = State::pausing;
    ucs::Time deadline_{};
    ucs::Fd socket_;
    ucs::net::Handshake handshake_;
    std::uint64_t response_ = 0;
    Verdict verdict_{};
    std::string reason_;
};

} // namespace weft::tcp
