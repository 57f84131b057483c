#include "transports/tcp/dial.hpp"

#include "ucs/net/socket.hpp"

#include <sys/epoll.h>

namespace weft::tcp {

namespace {

using ucs::net::Reading;

// A port drops a caller that is slow, or that strangers have crowded out. It is worth calling
// again, but not for ever: some other program on that port may drop everyone.
constexpr unsigned most_attempts = 4;
constexpr ucs::Duration pause_per_attempt = std::chrono::milliseconds(50);

constexpr ucs::Duration pause_when_crossed = std::chrono::milliseconds(200);

// A host that has accepted the connection is alive. Its process may be stopped in a debugger.
constexpr int answer_timeouts = 15;

} // namespace

Dial::Dial(const Device& device, const Settings& settings, const ucs::Service& service,
           const PortAddress& own, const PortAddress& remote) noexcept
    : settings_(settings), service_(service), own_(own), remote_(remote),
      routes_(device.routes_to(remote)),
      route_count_(routes_[1].reach.way != uct::Reach::Way::none ? 2 : 1) {}

ucs::Fd Dial::release_socket() noexcept {
    if (socket_)
        service_.unwatch(socket_.get());
    return std::move(socket_);
}

void Dial::advance(ucs::Time now) {
    // The socket comes first: a deadline may have passed because this process was stopped.
    if (stage_ == Stage::connecting)
        greet(now);
    else if (stage_ == Stage::greeted)
        present(now);
    else if (stage_ == Stage::presented)
        hear_verdict(now);

    while (now >= deadline_ && stage_ != Stage::established && stage_ != Stage::failed) {
        if (stage_ == Stage::pausing)
            connect(now);
        else
            give_up_route(now, stage_ == Stage::connecting
                                   ? "no answer within WEFT_TCP_CONNECT_TIMEOUT; check firewalls"
                                   : "it took the connection, but never answered");
    }
}

void Dial::connect(ucs::Time now) {
    const Route& route = routes_[route_];
    if (route.reach.way == uct::Reach::Way::none)
        return give_up_route(now, route.reach.obstacle);
    int error = 0;
    try {
        socket_ = ucs::net::start_connecting(route.from, route.to, error);
    } catch (const ucs::Error& obstacle) {
        return give_up_route(now, obstacle.what());
    }
    if (error != 0 || !service_.watch(fd(), EPOLLOUT))
        return give_up_route(now, ucs::errno_text(error != 0 ? error : errno));
    ++attempts_;
    filled_ = 0;
    stage_ = Stage::connecting;
    deadline_ = ucs::later(now, settings_.connect_timeout / static_cast<int>(route_count_));
}

void Dial::greet(ucs::Time now) {
    const Greeting greeting{.word = static_cast<std::uint64_t>(remote_.id)};
    if (!ucs::net::send_record(fd(), ucs::bytes_of(greeting))) {
        if (errno == ECONNRESET || errno == EPIPE)
            on_dropped(now);
        else if (errno == ECONNREFUSED)
            give_up_route(now,
                          "nothing listens there; the peer has exited or destroyed its worker, "
                          "or a firewall refuses the connection");
        else if (errno != EAGAIN)
            give_up_route(now, ucs::errno_text(errno));
        return;
    }
    ucs::net::keep_alive(fd(), settings_.keepalive);
    service_.watch(fd(), EPOLLIN);
    await_answer(Stage::greeted, now);
}

void Dial::await_answer(Stage stage, ucs::Time now) noexcept {
    stage_ = stage;
    deadline_ = settings_.connect_timeout == ucs::Duration::max()
                    ? ucs::never
                    : now + answer_timeouts * settings_.connect_timeout;
}

void Dial::present(ucs::Time now) {
    const Reading reading = ucs::net::read_record(fd(), answer_, filled_);
    if (reading == Reading::partial)
        return;
    if (reading == Reading::ended)
        return on_dropped(now);
    if (answer_.magic != Greeting::expected_magic)
        return give_up_route(now, "a program that is not Weft answered");
    if (answer_.version != version)
        return give_up_route(now, ucs::format("it speaks TCP version {}, and Weft " WEFT_VERSION
                                              " speaks {}; run one version of Weft everywhere",
                                              answer_.version, version));
    if (answer_.word != remote_.countersign)
        return give_up_route(now, "another worker answered; the peer is gone, or this address "
                                  "leads to another host");
    const Credentials credentials{remote_.secret, own_.id, own_.megabits};
    if (!ucs::net::send_record(fd(), ucs::bytes_of(credentials)))
        return on_dropped(now);
    await_answer(Stage::presented, now);
}

void Dial::hear_verdict(ucs::Time now) {
    const Reading reading = ucs::net::read_record(fd(), verdict_, filled_);
    if (reading == Reading::ended) {
        on_dropped(now);
    } else if (reading == Reading::whole && verdict_ == Verdict::admitted) {
        stage_ = Stage::established;
    } else if (reading == Reading::whole) {
        // Its call is on the way, and will end ours. Or else it has yet to notice that an earlier
        // connection has ended, so we call again.
        crossed_until_ = std::min(crossed_until_, ucs::later(now, settings_.connect_timeout));
        if (now >= crossed_until_)
            return give_up_route(now, "it still has an earlier connection from this worker");
        release_socket();
        attempts_ = 0;
        stage_ = Stage::pausing;
        deadline_ = now + pause_when_crossed;
    }
}

void Dial::on_dropped(ucs::Time now) {
    if (attempts_ >= most_attempts)
        return give_up_route(now, "it closed the connection during the handshake");
    release_socket();
    stage_ = Stage::pausing;
    deadline_ = now + attempts_ * pause_per_attempt;
}

void Dial::give_up_route(ucs::Time now, std::string_view why) {
    release_socket();
    reason_ += ucs::format("{}{}: {}", reason_.empty() ? "" : ", and ",
                           routes_[route_].to.to_string(), why);
    attempts_ = 0;
    deadline_ = now;
    stage_ = ++route_ < route_count_ ? Stage::pausing : Stage::failed;
}

} // namespace weft::tcp
