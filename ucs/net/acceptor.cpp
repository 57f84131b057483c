#include "ucs/net/acceptor.hpp"

#include "ucs/log.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cassert>
#include <cerrno>

namespace weft::ucs::net {

namespace {

// A flood of connections must leave time for the owner's other work.
constexpr unsigned accepts_per_turn = 32;

/// The next connection, if there is one. Throws `Shortage` if it can't be taken now.
Fd accept_from(int listener) {
    Fd socket(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    // Any other error belongs to that one connection, which is gone.
    if (!socket)
        check_for_shortage("accepting a connection", errno);
    return socket;
}

/// Resets the connections that wait to be accepted, and goes on listening. It needs no descriptor.
void reset_waiting_connections(int listener) noexcept {
    const SocketAddress address = SocketAddress::local_of(listener);
    ::shutdown(listener, SHUT_RDWR);
    // A port that the kernel chose is given up by the shutdown. Any other is still bound.
    if (::bind(listener, address.get(), address.size()) == 0 || errno == EINVAL)
        ::listen(listener, SOMAXCONN);
}

} // namespace

void Acceptor::add_listener(Fd listener) {
    if (!owner_.watch(listeners_.emplace_back(std::move(listener)).get(), EPOLLIN))
        throw descriptor_error("epoll_ctl", errno);
}

void Acceptor::stop() noexcept {
    for (const Fd& listener : std::exchange(listeners_, {})) {
        owner_.unwatch(listener.get());
        ::shutdown(listener.get(), SHUT_RDWR);
    }
    while (!by_fd_.empty())
        drop(by_fd_.begin()->second);
    paused_until_ = never;
}

void Acceptor::on_ready(int fd) noexcept {
    try {
        if (const auto connection = by_fd_.find(fd); connection != by_fd_.end())
            advance(connection->second);
        else if (std::ranges::find(listeners_, fd, &Fd::get) != listeners_.end())
            accept(fd);
    } catch (const Error& shortage) {
        pause(shortage.what());
    } catch (const std::bad_alloc&) {
        pause("this process is out of memory");
    }
}

void Acceptor::on_time(Time now) noexcept {
    if (now >= paused_until_)
        resume(now);
    for (Connections* list : {&strangers_, &identified_})
        while (!list->empty() && list->front().deadline <= now)
            drop(list->begin());
}

Time Acceptor::deadline() const noexcept {
    Time first = paused_until_;
    for (const Connections* list : {&strangers_, &identified_})
        if (!list->empty())
            first = std::min(first, list->front().deadline);
    return first;
}

void Acceptor::accept(int listener) {
    for (unsigned count = 0; count < accepts_per_turn; ++count) {
        // A connection is taken from the kernel only once there is memory to keep it.
        Connections fresh(1);
        const auto connection = fresh.begin();
        connection->responder = owner_.make_responder();
        auto entry = by_fd_.extract(by_fd_.emplace(-1, connection).first);
        connection->socket = accept_from(listener);
        if (!connection->socket)
            return;

        if (strangers_.size() == limits_.most_strangers)
            drop(strangers_.begin());
        const int fd = connection->socket.get();
        keep_alive(fd, limits_.keepalive);
        connection->handshake = Handshake(fd, preamble_);
        connection->deadline = later(now(), limits_.timeout);
        connection->list = &strangers_;
        strangers_.splice(strangers_.end(), fresh);
        entry.key() = fd;
        by_fd_.insert(std::move(entry));
        if (!owner_.watch(fd, EPOLLIN))
            check_for_shortage("epoll_ctl", errno);
        paused_for_ = {};
        advance(connection);
    }
}

void Acceptor::advance(Connections::iterator connection) {
    switch (connection->responder->advance(connection->handshake)) {
    case Responder::Step::waiting: break;
    case Responder::Step::identified:
        assert(connection->list == &strangers_);
        connection->deadline = later(now(), limits_.timeout);
        connection->list = &identified_;
        identified_.splice(identified_.end(), strangers_, connection);
        break;
    case Responder::Step::passed: {
        Connection passed = remove(connection);
        passed.responder->on_passed(std::move(passed.socket));
        break;
    }
    case Responder::Step::refused:
        WEFT_LOG(debug, "dropped a connection from {}, which did not pass the handshake",
                 SocketAddress::peer_of(connection->socket.get()).to_string());
        drop(connection);
        break;
    }
}

Acceptor::Connection Acceptor::remove(Connections::iterator connection) noexcept {
    Connection removed = std::move(*connection);
    removed.list->erase(connection);
    by_fd_.erase(removed.socket.get());
    owner_.unwatch(removed.socket.get());
    return removed;
}

void Acceptor::drop(Connections::iterator connection) noexcept {
    ::shutdown(remove(connection).socket.get(), SHUT_RDWR);
}

// During a pause, new connections stay in the kernel's queue. Their peers can't tell that from a
// stopped process and may wait for ever, so they are reset if the shortage lasts.
void Acceptor::pause(const char* cause) noexcept {
    warn_of_shortage(cause);
    if (paused_for_ >= limits_.shortage_timeout)
        for (const Fd& listener : listeners_)
            reset_waiting_connections(listener.get());
    if (paused_until_ != never)
        return;
    paused_for_ += Shortage::pause;
    paused_until_ = now() + Shortage::pause;
    watch_listeners(0);
}

void Acceptor::resume(Time now) noexcept {
    // The shortage may have been of epoll watches, and then some connection has none.
    bool all_watched = true;
    for (const auto& [fd, connection] : by_fd_)
        all_watched = owner_.watch(fd, EPOLLIN) && all_watched;
    paused_until_ = all_watched ? never : now + Shortage::pause;
    if (all_watched)
        watch_listeners(EPOLLIN);
}

void Acceptor::watch_listeners(std::uint32_t events) noexcept {
    for (const Fd& listener : listeners_)
        owner_.watch(listener.get(), events);
}

} // namespace weft::ucs::net
