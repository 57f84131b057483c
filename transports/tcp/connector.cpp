#include "transports/tcp/connector.hpp"

namespace weft::tcp {

namespace {

// Past this many, the oldest is dropped. A real peer greets at once, and connects again if dropped.
constexpr std::size_t most_strangers = 128;

constexpr ucs::Duration pause_after_failure = std::chrono::milliseconds(100);

ucs::Fd listen_in_range(const ucs::net::SocketAddress& address, ucs::config::PortRange range) {
    for (unsigned port = range.first;; ++port) {
        try {
            return ucs::net::listen_on(address.with_port(static_cast<std::uint16_t>(port)));
        } catch (const ucs::Error& error) {
            if (error.status() != UCS_ERR_BUSY || range.last == 0)
                throw;
            if (port == range.last)
                throw ucs::Error(UCS_ERR_BUSY,
                                 "every port from {} to {} is in use; each worker on a host needs "
                                 "one, so widen WEFT_TCP_PORT_RANGE",
                                 range.first, range.last);
        }
    }
}

std::size_t send_early(int socket, const ConnectAttempt& attempt) noexcept {
    const ssize_t size = ::send(socket, attempt.early.data(), attempt.early.size(), MSG_NOSIGNAL);
    return std::max<ssize_t>(size, 0);
}

/// Compares in constant time.
bool same_secret(const Secret& a, const Secret& b) noexcept {
    return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0;
}

} // namespace

/// The listening side of the handshake, on one connection.
class Connector::Responder final : public ucs::net::Acceptor::Responder {
public:
    explicit Responder(Connector& connector) noexcept : connector_(connector) {}

    Step advance(ucs::net::Handshake& handshake) noexcept override {
        return state_ == State::awaiting_greeting ? answer_greeting(handshake)
                                                  : check_credentials(handshake);
    }

    void on_passed(ucs::Fd socket) override { connector_.admit(std::move(socket), credentials_); }

private:
    using Read = ucs::net::Handshake::Read;

    /// The first leads to the second, if the greeting has our id.
    enum class State { awaiting_greeting, awaiting_credentials };

    Step answer_greeting(ucs::net::Handshake& handshake) noexcept {
        const Read read = handshake.read_greeting(wanted_);
        if (read == Read::partial)
            return Step::waiting;
        if (read == Read::ended || read == Read::foreign)
            return Step::refused;
        const PortAddress& own = connector_.address_;
        const bool intended = read == Read::whole && wanted_ == own.id;
        if (!handshake.send_greeting(intended ? own.response : 0) || !intended)
            return Step::refused;
        state_ = State::awaiting_credentials;
        return Step::identified;
    }

    Step check_credentials(ucs::net::Handshake& handshake) noexcept {
        const Read read = handshake.read(credentials_);
        if (read == Read::partial)
            return Step::waiting;
        return read == Read::whole && same_secret(credentials_.secret, connector_.address_.secret)
                   ? Step::passed
                   : Step::refused;
    }

    Connector& connector_;
    State state_ = State::awaiting_greeting;
    PortId wanted_{};
    Credentials credentials_{};
};

Connector::Connector(const Device& device, const Settings& settings, std::function<void()> notify)
    : device_(device), settings_(settings), notify_(std::move(notify)),
      address_(device.make_address()), acceptor_(*this, preamble,
                                                 {.most_strangers = most_strangers,
                                                  .timeout = settings.connect_timeout,
                                                  .shortage_timeout = settings.long_timeout(),
                                                  .keepalive = settings.keepalive}) {
    const std::lock_guard lock(mutex_);
    listen();
}

// The service thread may call once more, and then finds nothing to do.
Connector::~Connector() {
    const std::lock_guard lock(mutex_);
    acceptor_.stop();
    attempts_by_fd_.clear();
    attempts_.clear();
}

void Connector::listen() {
    std::optional<ucs::Error> unusable;
    std::size_t count = 0;
    for (const ucs::net::SocketAddress& own : device_.own_addresses()) {
        try {
            ucs::Fd listener = listen_in_range(own, settings_.ports);
            address_.listeners[count++] =
                ListenAddress::at(ucs::net::SocketAddress::local_of(listener.get()));
            acceptor_.add_listener(std::move(listener));
        } catch (const ucs::Error& error) {
            // An IPv6 address is unusable for its first moments, while the network checks it.
            if (error.status() != UCS_ERR_INVALID_ADDR)
                throw;
            unusable = error;
        }
    }
    if (unusable && count == 0)
        throw ucs::Error(*unusable);
}

bool Connector::connect(const PortAddress& remote, ucs::Bytes early, bool guarded) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(outcomes_, remote.id, &Outcome::remote) != outcomes_.end() &&
        !attempts_.contains(remote.id))
        return false;
    const auto [attempt, is_new] =
        attempts_.try_emplace(remote.id, device_, settings_, service_, address_, remote);
    attempt->second.early.assign(early.begin(), early.end());
    attempt->second.guarded = guarded;
    if (is_new)
        advance(remote.id, ucs::now());
    return true;
}

void Connector::guard(PortId remote) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto attempt = attempts_.find(remote); attempt != attempts_.end())
        attempt->second.guarded = true;
}

bool Connector::is_answered(PortId remote) noexcept {
    const std::lock_guard lock(mutex_);
    const auto attempt = attempts_.find(remote);
    return attempt != attempts_.end() ? attempt->second.is_answered() : connected_.contains(remote);
}

void Connector::forget(PortId remote) noexcept {
    const std::lock_guard lock(mutex_);
    end_attempt(remote);
    connected_.erase(remote);
    outcomes_.remove_if([&](const Outcome& outcome) { return outcome.remote == remote; });
}

std::list<Connector::Outcome> Connector::take_outcomes() noexcept {
    const std::lock_guard lock(mutex_);
    return std::exchange(outcomes_, {});
}

void Connector::on_ready(int fd) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto attempt = attempts_by_fd_.find(fd); attempt != attempts_by_fd_.end())
        return advance(attempt->second, ucs::now());
    acceptor_.on_ready(fd);
    service_.call_by(acceptor_.deadline());
}

void Connector::on_time(ucs::Time now) noexcept {
    const std::lock_guard lock(mutex_);
    acceptor_.on_time(now);
    service_.call_by(acceptor_.deadline());
    const bool all = std::exchange(must_advance_all_, false);
    for (auto next = attempts_.begin(); next != attempts_.end();) {
        const auto& [remote, attempt] = *next++;
        if (all || attempt.deadline() <= now)
            advance(remote, now);
        else
            service_.call_by(attempt.deadline());
    }
}

std::unique_ptr<ucs::net::Acceptor::Responder> Connector::make_responder() {
    return std::make_unique<Responder>(*this);
}

void Connector::admit(ucs::Fd socket, const Credentials& credentials) {
    const PortId remote = credentials.id;
    const bool to_itself = remote == address_.id;
    // Our own attempt wins only if it has got as far as this one, since otherwise it may never get
    // through. Then the lower id decides.
    const auto ours = attempts_.find(remote);
    const bool ours_wins = ours != attempts_.end() &&
                           ours->second.state() == ConnectAttempt::State::awaiting_verdict &&
                           address_.id < remote;
    if (ours_wins || connected_.contains(remote)) {
        ucs::net::send_record(socket.get(), ucs::bytes_of(Verdict::crossed));
        if (!ours_wins &&
            std::ranges::find(outcomes_, remote, &Outcome::remote) == outcomes_.end()) {
            outcomes_.push_back({Outcome::Kind::called_again, remote});
            notify_();
        }
        return;
    }
    std::list<Outcome> outcome(1);
    if (!to_itself)
        connected_.insert(remote);
    if (!ucs::net::send_record(socket.get(), ucs::bytes_of(Verdict::admitted))) {
        connected_.erase(remote);
        return;
    }
    outcome.front() = {Outcome::Kind::connected, remote, credentials.megabits, std::move(socket)};
    if (!to_itself && ours != attempts_.end()) {
        outcome.front().early_sent = send_early(outcome.front().socket.get(), ours->second);
        end_attempt(remote);
    }
    // If our own attempt has just failed, that no longer matters.
    outcomes_.remove_if([&](const Outcome& earlier) { return earlier.remote == remote; });
    outcomes_.splice(outcomes_.end(), outcome);
    notify_();
}

void Connector::advance(PortId remote, ucs::Time now) noexcept {
    ConnectAttempt& attempt = attempts_.find(remote)->second;
    try {
        attempts_by_fd_.erase(attempt.fd());
        attempt.advance(now);
        if (!attempt.has_ended()) {
            if (attempt.fd() >= 0)
                attempts_by_fd_[attempt.fd()] = remote;
            service_.call_by(attempt.deadline());
            return;
        }
        const Outcome::Kind kind = attempt.state() == ConnectAttempt::State::established
                                       ? Outcome::Kind::connected
                                   : attempt.was_refused() ? Outcome::Kind::refused
                                                           : Outcome::Kind::failed;
        if (kind == Outcome::Kind::connected)
            connected_.insert(remote);
        Outcome& outcome = outcomes_.emplace_back();
        outcome = {kind, remote, attempt.remote().megabits, attempt.release_socket(),
                   attempt.take_reason()};
        if (outcome.socket)
            outcome.early_sent = send_early(outcome.socket.get(), attempt);
        end_attempt(remote);
        notify_();
    } catch (const std::bad_alloc&) {
        must_advance_all_ = true;
        service_.call_by(now + pause_after_failure);
    }
}

void Connector::end_attempt(PortId remote) noexcept {
    if (const auto attempt = attempts_.find(remote); attempt != attempts_.end()) {
        attempts_by_fd_.erase(attempt->second.fd());
        attempts_.erase(attempt);
    }
}

} // namespace weft::tcp
