#include "transports/tcp/connect_attempt.hpp"

#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <sys/epoll.h>

#include <cassert>

namespace weft::tcp {

namespace {

using Read = ucs::net::Handshake::Read;

// A port drops a connection that is slow, or that strangers have crowded out. It is worth trying
// again, but not for ever: some other program on that port may drop everyone.
constexpr unsigned most_attempts = 4;
constexpr ucs::Duration pause_per_attempt = std::chrono::milliseconds(50);

constexpr ucs::Duration pause_when_crossed = std::chrono::milliseconds(200);

// A link may come up a moment after the job has started.
constexpr ucs::Duration pause_when_down = std::chrono::milliseconds(100);
constexpr int timeouts_per_wait_for_link = 4;

// While other routes are untried, one gets this long to connect. It has its full time after them.
constexpr ucs::Duration first_try = std::chrono::milliseconds(250);

// A deadline that is noticed this late has passed while this process was stopped.
constexpr ucs::Duration lateness_of_a_stop = std::chrono::seconds(1);

} // namespace

ConnectAttempt::ConnectAttempt(const Device& device, const Settings& settings,
                               const ucs::Service& service, const PortAddress& own,
                               const PortAddress& remote) noexcept
    : device_(device), settings_(settings), service_(service), own_(own), remote_(remote) {
    find_routes();
}

void ConnectAttempt::set_state(State next) noexcept {
    // A wait for an answer may be renewed, and so keeps its state.
    assert(!has_ended());
    assert(next == State::pausing || next == state_ ||
           static_cast<int>(next) == static_cast<int>(state_) + 1 ||
           (next == State::failed && state_ == State::pausing));
    state_ = next;
}

void ConnectAttempt::find_routes() noexcept {
    routes_ = device_.routes_to(remote_);
    // If no route is usable, the first one is kept for its obstacle.
    route_count_ = std::max<std::size_t>(1, std::ranges::count_if(routes_, [](const Route& route) {
                                             return route.reach.way != uct::Reach::Way::none;
                                         }));
}

ucs::Fd ConnectAttempt::release_socket() noexcept {
    if (socket_)
        service_.unwatch(socket_.get());
    return std::move(socket_);
}

void ConnectAttempt::advance(ucs::Time now) {
    try {
        // The socket comes first: a deadline may have passed because this process was stopped.
        if (state_ == State::connecting)
            send_greeting(now);
        else if (state_ == State::awaiting_response)
            send_credentials(now);
        else if (state_ == State::awaiting_verdict)
            read_verdict(now);

        while (now >= deadline_ && !has_ended()) {
            if (state_ == State::pausing)
                connect(now);
            else if (state_ == State::connecting)
                on_no_connection(now);
            else
                on_no_answer(now);
        }
    } catch (const ucs::net::Shortage& shortage) {
        ucs::net::warn_of_shortage(shortage.what());
        wait_for_shortage(now, shortage.what());
    }
}

void ConnectAttempt::connect(ucs::Time now) {
    // The shortage may have kept the routing table from being asked.
    if (short_for_ != ucs::Duration() && reason_.empty() && postponed_ + unanswered_ == 0)
        find_routes();
    const Route& route = routes_.front();
    if (route.reach.way == uct::Reach::Way::none)
        return give_up_route(now, route.reach.obstacle);
    int error = 0;
    try {
        socket_ = ucs::net::start_connecting(route.from, route.to, error);
    } catch (const ucs::net::Shortage&) {
        throw;
    } catch (const ucs::Error& obstacle) {
        return give_up_route(now, obstacle.what());
    }
    if (error == 0 && !service_.watch(fd(), EPOLLOUT)) {
        error = errno;
        ucs::net::check_for_shortage("epoll_ctl", error);
    }
    if (error != 0)
        return on_unreachable(now, error);
    ++attempts_;
    handshake_ = {fd(), preamble};
    set_state(State::connecting);
    const ucs::Duration share = settings_.connect_timeout / static_cast<int>(route_count_);
    deadline_ = ucs::later(
        now, route_count_ > 1 && postponed_ < route_count_ ? std::min(share, first_try) : share);
}

void ConnectAttempt::send_greeting(ucs::Time now) {
    if (!handshake_.send_greeting(remote_.id)) {
        ucs::net::check_for_shortage("send", errno);
        if (errno == ECONNRESET || errno == EPIPE)
            on_dropped(now);
        else if (errno != EAGAIN)
            on_unreachable(now, errno);
        return;
    }
    ucs::net::keep_alive(fd(), settings_.keepalive);
    service_.watch(fd(), EPOLLIN);
    await_answer(State::awaiting_response, now);
}

void ConnectAttempt::await_answer(State state, ucs::Time now) noexcept {
    set_state(state);
    deadline_ = ucs::later(now, settings_.long_timeout());
}

void ConnectAttempt::send_credentials(ucs::Time now) {
    const Read read = handshake_.read_greeting(response_);
    if (read == Read::partial)
        return;
    if (read == Read::ended)
        return on_dropped(now);
    if (read == Read::foreign)
        return on_refused(now, "a program that is not Weft answered");
    if (read == Read::other_version)
        return give_up_route(now, ucs::format("it speaks TCP version {}, and Weft " WEFT_VERSION
                                              " speaks {}; run one version of Weft everywhere",
                                              handshake_.peer_version(), version));
    if (response_ != remote_.response)
        return on_refused(now, "another worker answered; the peer is gone, or this address "
                               "leads to another host");
    const Credentials credentials{remote_.secret, own_.id, own_.megabits};
    await_answer(State::awaiting_verdict, now);
    if (!handshake_.send(credentials))
        on_dropped(now);
}

void ConnectAttempt::read_verdict(ucs::Time now) {
    const Read read = handshake_.read(verdict_);
    if (read == Read::ended) {
        on_dropped(now);
    } else if (read == Read::whole && verdict_ == Verdict::admitted) {
        set_state(State::established);
    } else if (read == Read::whole) {
        on_crossed(now);
    }
}

void ConnectAttempt::pause(ucs::Time until) noexcept {
    release_socket();
    set_state(State::pausing);
    deadline_ = until;
}

// The peer's own attempt is on the way, and will end ours. Or else the peer has yet to poll, and
// notice that an earlier connection has ended.
void ConnectAttempt::on_crossed(ucs::Time now) {
    if (guarded && crossed_for_ >= settings_.connect_timeout)
        return give_up_route(now, "it still has an earlier connection from this worker");
    crossed_for_ += pause_when_crossed;
    attempts_ = 0;
    pause(now + pause_when_crossed);
}

void ConnectAttempt::on_dropped(ucs::Time now) {
    constexpr const char* why = "it closed the connection during the handshake; see its log";
    // The right port has answered. It drops us only if it is short of memory, or we were stopped.
    if (state_ == State::awaiting_verdict)
        return wait_for_shortage(now, why);
    if (attempts_ >= most_attempts)
        return give_up_route(now, why);
    pause(now + attempts_ * pause_per_attempt);
}

void ConnectAttempt::on_refused(ucs::Time now, std::string_view why) {
    refused_ = true;
    give_up_route(now, why);
}

void ConnectAttempt::on_unreachable(ucs::Time now, int error) {
    if (error == ECONNREFUSED)
        return on_refused(now, "nothing listens there; the peer has exited or destroyed its "
                               "worker, or a firewall refuses the connection");
    if (device_.is_running())
        return give_up_route(now, ucs::errno_text(error));
    if (down_for_ >= settings_.connect_timeout / timeouts_per_wait_for_link ||
        !device_.shares_subnet_with(routes_.front().to))
        return give_up_route(now, "the interface is down; bring it up with `ip link set`, and "
                                  "check its cable");
    down_for_ += pause_when_down;
    pause(now + pause_when_down);
}

void ConnectAttempt::on_no_connection(ucs::Time now) {
    if (route_count_ == 1 || postponed_ >= route_count_)
        return give_up_route(now, "no answer within WEFT_TCP_CONNECT_TIMEOUT; check firewalls");
    ++postponed_;
    postpone_route(now);
}

// The peer's host is alive, or the keepalive would have ended the connection.
void ConnectAttempt::on_no_answer(ucs::Time now) {
    if (now - deadline_ > lateness_of_a_stop)
        return await_answer(state_, now); // The peer may have been stopped along with us.
    if (guarded)
        return give_up_route(now, "it took the connection, but never answered");
    // A proxy may have taken the connection, so each other route gets one turn.
    if (state_ == State::awaiting_response && route_count_ > 1 && unanswered_++ < route_count_)
        return postpone_route(now);
    ucs::log::warn_once(ucs::format("{} has taken a connection but doesn't answer; waiting for it. "
                                    "Resume the peer if it is stopped, or else check for a proxy",
                                    routes_.front().to.to_string()));
    await_answer(state_, now);
}

void ConnectAttempt::wait_for_shortage(ucs::Time now, std::string_view shortage) {
    if (short_for_ >= settings_.long_timeout()) {
        route_count_ = 1; // No other route would do better.
        return give_up_route(now, shortage);
    }
    short_for_ += ucs::net::Shortage::pause;
    attempts_ = 0;
    pause(now + ucs::net::Shortage::pause);
}

void ConnectAttempt::postpone_route(ucs::Time now) noexcept {
    std::rotate(routes_.begin(), routes_.begin() + 1, routes_.begin() + route_count_);
    attempts_ = 0;
    pause(now);
}

void ConnectAttempt::give_up_route(ucs::Time now, std::string_view why) {
    reason_ += ucs::format("{}{}: {}", reason_.empty() ? "" : ", and ",
                           routes_.front().to.to_string(), why);
    postpone_route(now);
    if (--route_count_ == 0)
        set_state(State::failed);
}

} // namespace weft::tcp
