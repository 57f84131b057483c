#include "ucp/connect/connection_manager.hpp"

#include "ucp/core/peer.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <sys/socket.h>

namespace weft::ucp {

WorkerCore& SocketHandler::worker() const noexcept {
    return manager_.worker();
}

void SocketHandler::close() noexcept {
    if (event_fd() >= 0)
        manager_.sockets_.unwatch(event_fd());
    if (socket_)
        ::shutdown(fd(), SHUT_RDWR); // A forked child may have it too.
    manager_.deadlines_.erase(deadline_);
    manager_.handlers_.erase(std::uint64_t{number_});
}

void SocketHandler::wait_for(std::uint32_t events) noexcept {
    events_ = events;
    manager_.watch(*this);
}

void SocketHandler::set_deadline(ucs::Time time) noexcept {
    manager_.reschedule(*this, time);
    manager_.set_timer();
}

ucs::Fd SocketHandler::take_socket() noexcept {
    if (socket_)
        manager_.sockets_.unwatch(fd());
    return std::move(socket_);
}

ConnectionManager::ConnectionManager(WorkerCore& worker, const uct::PortOptions& options)
    : worker_(worker), alert_(options) {
    if (!sockets_.watch(timer_.fd(), EPOLLIN, {}) || !alert_.raise_when_readable(sockets_.fd()))
        throw ucs::descriptor_error("epoll_ctl", errno);
}

ConnectionManager::~ConnectionManager() {
    alert_.forget(sockets_.fd());
    while (!handlers_.empty()) {
        SocketHandler& handler = *handlers_.begin()->second;
        Peer* waiting = handler.waiting_peer();
        const std::shared_ptr<Peer> peer =
            waiting != nullptr ? waiting->weak_from_this().lock() : nullptr;
        handler.close();
        if (peer)
            peer->shut_down();
    }
}

SocketHandler& ConnectionManager::adopt(std::unique_ptr<SocketHandler> handler) {
    do
        handler->number_ = ucs::random_id();
    while (handlers_.contains(handler->number_));
    const std::uint64_t number = handler->number_;
    // The deadline's entry is made first, so that nothing can fail once the handler is in the map.
    auto deadline = deadlines_.extract(deadlines_.emplace(ucs::never, handler.get()));
    SocketHandler& added = *handlers_.emplace(number, std::move(handler)).first->second;
    added.deadline_ = deadlines_.insert(std::move(deadline));
    watch(added);
    return added;
}

// The set refuses a socket only for lack of memory or watches.
void ConnectionManager::watch(SocketHandler& handler) noexcept {
    if (handler.event_fd() < 0 ||
        sockets_.watch(handler.event_fd(), handler.events_, {.u64 = handler.number_}))
        return;
    try {
        ucs::net::check_for_shortage("epoll_ctl", errno);
    } catch (const std::exception& shortage) {
        ucs::net::warn_of_shortage(shortage.what());
    }
    watch_again_at_ = std::min(watch_again_at_, ucs::now() + ucs::net::Shortage::pause);
    set_timer();
}

SocketHandler* ConnectionManager::find(std::uint64_t number) const noexcept {
    const auto found = handlers_.find(number);
    return found != handlers_.end() ? found->second.get() : nullptr;
}

unsigned ConnectionManager::progress() noexcept {
    alert_.take();
    if (ucs::now() >= watch_again_at_) {
        watch_again_at_ = ucs::never;
        for (const auto& [number, handler] : handlers_)
            watch(*handler);
    }
    unsigned count = 0;
    std::array<epoll_event, 32> room{};
    // By number, as a step may close any handler.
    for (const epoll_event& event : sockets_.poll(room)) {
        if (SocketHandler* handler = find(event.data.u64)) {
            run(*handler, &SocketHandler::on_ready);
            ++count;
        }
    }
    for (const ucs::Time now = ucs::now();
         !deadlines_.empty() && deadlines_.begin()->first <= now;) {
        SocketHandler& handler = *deadlines_.begin()->second;
        reschedule(handler, ucs::never);
        run(handler, &SocketHandler::on_deadline);
    }
    set_timer();
    alert_.raise_when_readable(sockets_.fd());
    return count;
}

void ConnectionManager::run(SocketHandler& handler, void (SocketHandler::*step)()) noexcept {
    try {
        (handler.*step)();
    } catch (const ucs::Error& error) {
        handler.on_error(error.status(), error.what());
    } catch (const std::bad_alloc&) {
        handler.on_error(UCS_ERR_NO_MEMORY, "out of memory");
    }
}

void ConnectionManager::reschedule(SocketHandler& handler, ucs::Time time) noexcept {
    auto entry = deadlines_.extract(handler.deadline_);
    entry.key() = time;
    handler.deadline_ = deadlines_.insert(std::move(entry));
}

void ConnectionManager::set_timer() noexcept {
    timer_.set(
        std::min(watch_again_at_, deadlines_.empty() ? ucs::never : deadlines_.begin()->first));
}

} // namespace weft::ucp
