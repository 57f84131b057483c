#include "transports/tcp/connector.hpp"

#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <sys/epoll.h>

namespace weft::tcp {

namespace {

// Past this many, the oldest is dropped. A real peer greets at once, and calls again if dropped.
constexpr std::size_t most_strangers = 128;

constexpr unsigned accepts_per_turn = 32;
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

std::size_t send_early(int socket, const Dial& dial) noexcept {
    const ssize_t size = ::send(socket, dial.early.data(), dial.early.size(), MSG_NOSIGNAL);
    return std::max<ssize_t>(size, 0);
}

/// Takes as long for a near miss as for any other.
bool same_secret(const Secret& a, const Secret& b) noexcept {
    return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0;
}

} // namespace

Connector::Connector(const Device& device, const Settings& settings, std::function<void()> notify)
    : device_(device), settings_(settings), notify_(std::move(notify)),
      address_(device.make_address()) {
    const std::lock_guard lock(mutex_);
    listen();
    for (const ucs::Fd& listener : listeners_)
        if (!service_.watch(listener.get(), EPOLLIN))
            throw ucs::descriptor_error("epoll_ctl", errno);
}

Connector::~Connector() {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    for (const ucs::Fd& listener : listeners_) {
        service_.unwatch(listener.get());
        ::shutdown(listener.get(), SHUT_RDWR); // A forked child may have it too.
    }
    for (const auto& [fd, caller] : callers_by_fd_)
        service_.unwatch(fd);
    dials_.clear();
}

void Connector::listen() {
    std::optional<ucs::Error> unusable;
    for (const ucs::net::SocketAddress& own : device_.own_addresses()) {
        try {
            listeners_.push_back(listen_in_range(own, settings_.ports));
            address_.doors[listeners_.size() - 1] =
                Door::at(ucs::net::SocketAddress::local_of(listeners_.back().get()));
        } catch (const ucs::Error& error) {
            // An IPv6 address is unusable for its first moments, while the network checks it.
            if (error.status() != UCS_ERR_INVALID_ADDR)
                throw;
            unusable = error;
        }
    }
    if (unusable && listeners_.empty())
        throw ucs::Error(*unusable);
}

void Connector::watch_listeners(std::uint32_t events) const noexcept {
    for (const ucs::Fd& listener : listeners_)
        service_.watch(listener.get(), events);
}

bool Connector::dial(const PortAddress& remote, ucs::Bytes early, bool guarded) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(outcomes_, remote.id, &Outcome::remote) != outcomes_.end() &&
        !dials_.contains(remote.id))
        return false;
    const auto [call, is_new] =
        dials_.try_emplace(remote.id, device_, settings_, service_, address_, remote);
    call->second.early.assign(early.begin(), early.end());
    call->second.guarded = guarded;
    if (is_new)
        advance(remote.id, ucs::now());
    return true;
}

void Connector::guard(PortId remote) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto call = dials_.find(remote); call != dials_.end())
        call->second.guarded = true;
}

void Connector::forget(PortId remote) noexcept {
    const std::lock_guard lock(mutex_);
    end_dial(remote);
    connected_.erase(remote);
    outcomes_.remove_if([&](const Outcome& outcome) { return outcome.remote == remote; });
}

std::list<Connector::Outcome> Connector::take_outcomes() noexcept {
    const std::lock_guard lock(mutex_);
    return std::exchange(outcomes_, {});
}

void Connector::on_ready(int fd) noexcept {
    const std::lock_guard lock(mutex_);
    if (closing_)
        return;
    if (const auto dial = dials_by_fd_.find(fd); dial != dials_by_fd_.end())
        return advance(dial->second, ucs::now());
    try {
        if (const auto caller = callers_by_fd_.find(fd); caller != callers_by_fd_.end())
            hear(caller->second);
        else if (std::ranges::find(listeners_, fd, &ucs::Fd::get) != listeners_.end())
            accept_callers(fd);
    } catch (const ucs::Error& error) {
        pause_accepting(error.what());
    } catch (const std::bad_alloc&) {
        pause_accepting("this process is out of memory");
    }
}

void Connector::on_time(ucs::Time now) noexcept {
    const std::lock_guard lock(mutex_);
    if (closing_)
        return;
    if (now >= paused_until_)
        resume_accepting();
    service_.call_by(paused_until_);
    for (Callers* callers : {&strangers_, &acquaintances_}) {
        while (!callers->empty() && callers->front().deadline <= now)
            drop(callers->begin());
        if (!callers->empty())
            service_.call_by(callers->front().deadline);
    }
    const bool all = std::exchange(dial_is_stuck_, false);
    for (auto next = dials_.begin(); next != dials_.end();) {
        const auto& [remote, dial] = *next++;
        if (all || dial.deadline() <= now)
            advance(remote, now);
        else
            service_.call_by(dial.deadline());
    }
}

// Being called.

void Connector::accept_callers(int listener) {
    for (unsigned count = 0; count < accepts_per_turn; ++count) {
        // A connection is taken only once there is memory to keep it.
        Callers fresh(1);
        auto entry = callers_by_fd_.extract(callers_by_fd_.emplace(-1, fresh.begin()).first);
        const auto caller = fresh.begin();
        caller->socket = ucs::net::accept_from(listener);
        if (!caller->socket)
            return;
        if (strangers_.size() == most_strangers)
            drop(strangers_.begin());
        caller->deadline = ucs::later(ucs::now(), settings_.connect_timeout);
        entry.key() = caller->socket.get();
        callers_by_fd_.insert(std::move(entry));
        strangers_.splice(strangers_.end(), fresh);
        service_.call_by(caller->deadline);
        watch_caller(caller->socket.get());
        short_for_ = {};
        hear(caller);
    }
}

void Connector::watch_caller(int socket) const {
    if (!service_.watch(socket, EPOLLIN))
        ucs::net::check_for_shortage("epoll_ctl", errno);
}

// Callers stay in the kernel's queue meanwhile. They take this process for a stopped one and would
// wait for ever, so they are turned away if the shortage lasts.
void Connector::pause_accepting(const char* cause) noexcept {
    ucs::net::warn_of_shortage(cause);
    if (short_for_ >= settings_.long_timeout())
        for (const ucs::Fd& listener : listeners_)
            ucs::net::reset_waiting_connections(listener.get());
    if (paused_until_ != ucs::never)
        return;
    short_for_ += ucs::net::Shortage::pause;
    watch_listeners(0);
    service_.call_by(paused_until_ = ucs::now() + ucs::net::Shortage::pause);
}

void Connector::resume_accepting() noexcept {
    paused_until_ = ucs::never;
    // The shortage may have been of watches. A caller that stays unwatched is dropped in time.
    bool all_watched = true;
    for (const auto& [fd, caller] : callers_by_fd_)
        all_watched = service_.watch(fd, EPOLLIN) && all_watched;
    if (all_watched)
        watch_listeners(EPOLLIN);
    else
        paused_until_ = ucs::now() + ucs::net::Shortage::pause;
}

void Connector::hear(Callers::iterator caller) {
    const int fd = caller->socket.get();
    const ucs::net::Reading reading =
        caller->knew_id ? ucs::net::read_record(fd, caller->credentials, caller->filled)
                        : ucs::net::read_record(fd, caller->greeting, caller->filled);
    if (reading == ucs::net::Reading::partial)
        return;
    if (reading == ucs::net::Reading::whole && !caller->knew_id && answer_greeting(*caller)) {
        caller->knew_id = true;
        caller->deadline = ucs::later(ucs::now(), settings_.connect_timeout);
        acquaintances_.splice(acquaintances_.end(), strangers_, caller);
        return;
    }
    Caller leaving = std::move(*caller);
    service_.unwatch(fd);
    callers_by_fd_.erase(fd);
    (leaving.knew_id ? acquaintances_ : strangers_).erase(caller);
    if (reading == ucs::net::Reading::whole && leaving.knew_id &&
        same_secret(leaving.credentials.secret, address_.secret))
        admit(leaving);
    else
        WEFT_LOG(debug, "dropped a connection from {}, which did not pass the handshake",
                 ucs::net::SocketAddress::peer_of(fd).to_string());
}

bool Connector::answer_greeting(Caller& caller) noexcept {
    const Greeting& greeting = caller.greeting;
    const bool intended = greeting.version == version && PortId{greeting.word} == address_.id;
    const Greeting answer{.word = intended ? address_.countersign : 0};
    return greeting.magic == Greeting::expected_magic &&
           ucs::net::send_record(caller.socket.get(), ucs::bytes_of(answer)) && intended;
}

void Connector::admit(Caller& caller) {
    const PortId remote = caller.credentials.caller;
    const bool to_itself = remote == address_.id;
    // A call of ours that has not got as far may never get through, so it gives way.
    const auto ours = dials_.find(remote);
    const bool ours_stands = ours != dials_.end() &&
                             ours->second.stage() == Dial::Stage::presented && address_.id < remote;
    if (ours_stands || connected_.contains(remote)) {
        ucs::net::send_record(caller.socket.get(), ucs::bytes_of(Verdict::crossed));
        return;
    }
    std::list<Outcome> outcome(1);
    if (!to_itself)
        connected_.insert(remote);
    if (!ucs::net::send_record(caller.socket.get(), ucs::bytes_of(Verdict::admitted))) {
        connected_.erase(remote);
        return;
    }
    ucs::net::keep_alive(caller.socket.get(), settings_.keepalive);
    outcome.front() = {remote, caller.credentials.megabits, std::move(caller.socket)};
    if (!to_itself && ours != dials_.end()) {
        outcome.front().early_sent = send_early(outcome.front().socket.get(), ours->second);
        end_dial(remote);
    }
    // If our own call has just failed, that no longer matters.
    outcomes_.remove_if([&](const Outcome& earlier) { return earlier.remote == remote; });
    outcomes_.splice(outcomes_.end(), outcome);
    notify_();
}

void Connector::drop(Callers::iterator caller) noexcept {
    service_.unwatch(caller->socket.get());
    callers_by_fd_.erase(caller->socket.get());
    (caller->knew_id ? acquaintances_ : strangers_).erase(caller);
}

// Calling.

void Connector::advance(PortId remote, ucs::Time now) noexcept {
    Dial& dial = dials_.find(remote)->second;
    try {
        dials_by_fd_.erase(dial.fd());
        dial.advance(now);
        if (dial.stage() != Dial::Stage::established && dial.stage() != Dial::Stage::failed) {
            if (dial.fd() >= 0)
                dials_by_fd_[dial.fd()] = remote;
            service_.call_by(dial.deadline());
            return;
        }
        if (dial.stage() == Dial::Stage::established)
            connected_.insert(remote);
        Outcome& outcome = outcomes_.emplace_back();
        outcome = {remote, dial.remote().megabits, dial.release_socket(), dial.take_reason()};
        if (outcome.socket)
            outcome.early_sent = send_early(outcome.socket.get(), dial);
        end_dial(remote);
        notify_();
    } catch (const std::bad_alloc&) {
        dial_is_stuck_ = true;
        service_.call_by(now + pause_after_failure);
    }
}

void Connector::end_dial(PortId remote) noexcept {
    if (const auto dial = dials_.find(remote); dial != dials_.end()) {
        dials_by_fd_.erase(dial->second.fd());
        dials_.erase(dial);
    }
}

} // namespace weft::tcp
