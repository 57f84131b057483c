#include "ucp/connect/switchboard.hpp"

#include "ucp/peer/peer.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <sys/socket.h>

namespace weft::ucp {

Worker& Line::worker() const noexcept {
    return board_.worker();
}

void Line::close() noexcept {
    if (const ucs::Fd socket = take_socket())
        ::shutdown(socket.get(), SHUT_RDWR); // A forked child may have it too.
    if (deadline_)
        board_.deadlines_.erase(*deadline_);
    // Out of the map first, as its destructor may close others.
    const auto self = board_.lines_.extract(number_);
}

void Line::wait_for(std::uint32_t events) noexcept {
    events_ = events;
    board_.watch(*this);
}

void Line::set_deadline(ucs::Time time) {
    const auto previous = deadline_;
    deadline_ =
        time == ucs::never ? std::nullopt : std::optional(board_.deadlines_.emplace(time, this));
    if (previous)
        board_.deadlines_.erase(*previous);
    board_.set_timer();
}

ucs::Fd Line::take_socket() noexcept {
    if (socket_)
        board_.sockets_.unwatch(fd());
    return std::move(socket_);
}

Switchboard::Switchboard(Worker& worker, const uct::PortOptions& options)
    : worker_(worker), alert_(options) {
    if (!sockets_.watch(timer_.fd(), EPOLLIN, {}) || !alert_.raise_when_readable(sockets_.fd()))
        throw ucs::descriptor_error("epoll_ctl", errno);
}

Switchboard::~Switchboard() {
    alert_.forget(sockets_.fd());
    while (!lines_.empty()) {
        Line& line = *lines_.begin()->second;
        Peer* waiting = line.waiting_peer();
        const std::shared_ptr<Peer> peer =
            waiting != nullptr ? waiting->weak_from_this().lock() : nullptr;
        line.close();
        if (peer)
            peer->shut_down();
    }
}

Line& Switchboard::adopt(std::unique_ptr<Line> line) {
    do
        line->number_ = ucs::random_id();
    while (lines_.contains(line->number_));
    const std::uint64_t number = line->number_;
    Line& added = *lines_.emplace(number, std::move(line)).first->second;
    watch(added);
    return added;
}

// The set refuses a socket only for lack of memory or watches.
void Switchboard::watch(Line& line) noexcept {
    if (!line.socket_ || sockets_.watch(line.fd(), line.events_, {.u64 = line.number_}))
        return;
    try {
        ucs::net::check_for_shortage("epoll_ctl", errno);
    } catch (const std::exception& shortage) {
        ucs::net::warn_of_shortage(shortage.what());
    }
    watch_again_at_ = std::min(watch_again_at_, ucs::now() + ucs::net::Shortage::pause);
    set_timer();
}

Line* Switchboard::find(std::uint64_t number) const noexcept {
    const auto found = lines_.find(number);
    return found != lines_.end() ? found->second.get() : nullptr;
}

unsigned Switchboard::progress() noexcept {
    alert_.take();
    if (ucs::now() >= watch_again_at_) {
        watch_again_at_ = ucs::never;
        for (const auto& [number, line] : lines_)
            watch(*line);
    }
    unsigned count = 0;
    std::array<epoll_event, 32> room{};
    // By number, as a step may close any line.
    for (const epoll_event& event : sockets_.poll(room)) {
        if (Line* line = find(event.data.u64)) {
            serve(*line);
            ++count;
        }
    }
    for (const ucs::Time now = ucs::now();
         !deadlines_.empty() && deadlines_.begin()->first <= now;) {
        Line& line = *deadlines_.begin()->second;
        deadlines_.erase(*std::exchange(line.deadline_, std::nullopt));
        run(line, &Line::on_deadline);
    }
    set_timer();
    alert_.raise_when_readable(sockets_.fd());
    return count;
}

void Switchboard::run(Line& line, void (Line::*step)()) noexcept {
    const std::uint64_t number = line.number_;
    const auto report = [&](Status status, const char* what) {
        if (find(number) != nullptr)
            line.on_trouble(status, what);
        else
            WEFT_LOG(error, "can't accept a client: {}", what);
    };
    try {
        (line.*step)();
    } catch (const ucs::Error& error) {
        report(error.status(), error.what());
    } catch (const std::bad_alloc&) {
        report(UCS_ERR_NO_MEMORY, "out of memory");
    }
}

void Switchboard::set_timer() noexcept {
    timer_.set(
        std::min(watch_again_at_, deadlines_.empty() ? ucs::never : deadlines_.begin()->first));
}

} // namespace weft::ucp
