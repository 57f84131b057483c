#include "transports/tcp/port.hpp"

#include "ucs/fd.hpp"
#include "ucs/host.hpp"
#include "ucs/net/socket.hpp"

namespace weft::tcp {

namespace {

// A socket that had something this often in a row is read without asking the set first, which
// spares each of its messages a system call. The set is still asked every few polls.
constexpr unsigned streak_to_read_directly = 4;
constexpr unsigned direct_polls_per_round = 8;

// After this many empty polls, a port stops being polled if other ports are busy. The service
// thread then watches its sockets.
constexpr unsigned quiet_polls_before_rest = 256;

} // namespace

TcpPort::TcpPort(const Device& interface, const Settings& settings, Lingerer& closer,
                 uct::Receiver& receiver, const uct::PortOptions& options)
    : device(interface), lingerer(closer), owner(receiver), dead_host_detector(settings.keepalive),
      alert_(options), keepalive_(settings.keepalive),
      connector(interface, settings, [this] { alert_.raise(); }) {
    if (alert_.fd() >= 0 && !sockets_.watch(alert_.fd(), EPOLLIN, {}))
        throw ucs::descriptor_error("epoll_ctl", errno);
}

TcpPort::~TcpPort() {
    alert_.forget(sockets_.fd());
    channels_.clear();
}

uct::Reach TcpPort::reach(ucs::Bytes address) const noexcept {
    const std::optional<PortAddress> remote = PortAddress::unpack(address);
    if (!remote)
        return {uct::Reach::Way::none, 0, "its TCP address is malformed"};
    return device.best_route_to(*remote).reach;
}

uct::Channel& TcpPort::connect(ucs::Bytes address) {
    if (const uct::Reach way = reach(address); way.way == uct::Reach::Way::none)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", way.obstacle);
    const PortAddress remote = *PortAddress::unpack(address);
    return channels_.try_emplace(remote.id, *this, remote.id, remote.megabits, remote)
        .first->second;
}

uct::Channel* TcpPort::adopt(ucs::Fd socket) {
    // The far port may have a channel here already, or be this one, so the id is made up.
    const PortId remote{ucs::random_id()};
    TcpChannel& channel =
        channels_.try_emplace(remote, *this, remote, 0, std::nullopt).first->second;
    ucs::net::keep_alive(socket.get(), keepalive_);
    channel.adopt(std::move(socket));
    alert_.raise();
    return &channel;
}

const uct::Attributes& TcpPort::share(const uct::Attributes& attributes) {
    const auto known = std::ranges::find(attributes_, attributes);
    return known != attributes_.end() ? *known : attributes_.emplace_back(attributes);
}

void TcpPort::add_connection(TcpChannel& channel) noexcept {
    ++connections_;
    latest_ = &channel;
    streak_ = 0;
}

void TcpPort::remove_connection(const TcpChannel& channel, int socket) noexcept {
    --connections_;
    if (latest_ == &channel)
        latest_ = nullptr;
    sockets_.unwatch(socket);
}

void TcpPort::schedule_poll(TcpChannel& channel) noexcept {
    urgent_.push_back(channel);
    alert_.raise();
}

unsigned TcpPort::progress() noexcept {
    // A failure waits for the next poll. By then the owner has polled its other ports, where a rail
    // that the same peer has just opened may hold its last data.
    const bool failures_due = !urgent_.empty();
    const unsigned events = deliver(owner);
    return failures_due ? events + report_failures() : events;
}

unsigned TcpPort::deliver(uct::Receiver& receiver) noexcept {
    flusher.on_poll();
    unsigned events = 0;
    if (alert_.raised()) [[unlikely]] {
        alert_.take();
        alert_set_ = false;
        direct_polls_ = direct_polls_per_round;
        events += take_connections();
        ucs::List<TcpChannel, Urgent> round;
        round.splice(urgent_);
        while (TcpChannel* channel = round.first()) {
            channel->ucs::ListHook<Urgent>::unlink();
            events += channel->poll(receiver);
            if (channel->failure())
                urgent_.push_back(*channel);
            if (channel->is_in_the_way())
                set_aside(*channel);
        }
    }
    if (connections_ != 0)
        events += poll_sockets(receiver);
    if (events == 0) {
        quiet_polls_ += quiet_polls_ < quiet_polls_before_rest ? 1 : 0;
        return 0;
    }
    quiet_polls_ = 0;
    flusher.on_poll(); // for the answers
    return events;
}

// Only the owner reports a failure, and the peer must be able to connect again while it computes.
[[gnu::noinline]] void TcpPort::set_aside(TcpChannel& channel) noexcept {
    connector.forget(channel.remote());
    auto node = channels_.extract(channel.remote());
    node.key() = channel.give_up_id();
    channels_.insert(std::move(node));
}

unsigned TcpPort::take_connections() noexcept {
    arrivals_.splice(arrivals_.end(), connector.take_outcomes());
    unsigned count = 0;
    try {
        for (; !arrivals_.empty(); arrivals_.pop_front(), ++count) {
            Connector::Outcome& outcome = arrivals_.front();
            if (outcome.socket || channels_.contains(outcome.remote))
                channels_
                    .try_emplace(outcome.remote, *this, outcome.remote, outcome.megabits,
                                 std::nullopt)
                    .first->second.take_outcome(outcome);
        }
    } catch (const std::bad_alloc&) {
        alert_.raise();
    }
    return count;
}

unsigned TcpPort::poll_sockets(uct::Receiver& receiver) noexcept {
    if (latest_ != nullptr && connections_ == 1)
        return poll(*latest_, receiver);
    // An owner that seldom polls must see every socket each time.
    const ucs::Time now = ucs::coarse_now();
    if (latest_ != nullptr && streak_ >= streak_to_read_directly &&
        direct_polls_ < direct_polls_per_round && now == set_polled_at_) {
        ++direct_polls_;
        return latest_->poll(receiver);
    }
    direct_polls_ = 0;
    set_polled_at_ = now;
    std::array<epoll_event, 32> room;
    unsigned events = 0;
    for (const epoll_event& event : sockets_.poll(room))
        if (auto* channel = static_cast<TcpChannel*>(event.data.ptr))
            events += poll(*channel, receiver);
    return events;
}

unsigned TcpPort::poll(TcpChannel& channel, uct::Receiver& receiver) noexcept {
    channel.stop_waking();
    const unsigned events = channel.poll(receiver);
    if (events != 0)
        streak_ = std::exchange(latest_, &channel) == &channel
                      ? std::min(streak_ + 1, streak_to_read_directly)
                      : 0;
    return events;
}

[[gnu::noinline]] unsigned TcpPort::report_failures() noexcept {
    // A peer that we could not reach may have connected to us meanwhile.
    unsigned count = take_connections();
    ucs::List<TcpChannel, Urgent> round;
    round.splice(urgent_);
    while (TcpChannel* channel = round.first()) {
        urgent_.push_back(*channel);
        if (!channel->failure())
            continue;
        // Out of the map first, so that the receiver can connect afresh.
        const auto departed = channels_.extract(channel->remote());
        connector.forget(channel->remote());
        owner.on_failure(*channel, *channel->failure());
        ++count;
    }
    return count;
}

bool TcpPort::needs_polling(bool others_busy) noexcept {
    const bool wanted =
        alert_.raised() || !urgent_.empty() ||
        (connections_ != 0 && (!others_busy || quiet_polls_ < quiet_polls_before_rest));
    if (!wanted && connections_ != 0 && !alert_set_)
        alert_set_ = alert_.raise_when_readable(sockets_.fd());
    resting_ = !wanted && (connections_ == 0 || alert_set_);
    return !resting_;
}

uct::Status TcpPort::arm() noexcept {
    flusher.on_poll();
    // The next poll must look at everything, and not rest first.
    quiet_polls_ = 0;
    direct_polls_ = direct_polls_per_round;
    if (alert_.raised() || !urgent_.empty())
        return uct::busy;
    while (TcpChannel* channel = blocked_.first())
        channel->wake_when_unblocked();
    if (connections_ == 0)
        return uct::done;
    // An edge-triggered sleeper would not hear of what is there already.
    std::array<epoll_event, 1> room{};
    if (sockets_.poll(room).empty())
        return uct::done;
    // The event may be room to write. The channel asks to be woken again when it next finds none.
    if (auto* channel = static_cast<TcpChannel*>(room[0].data.ptr))
        channel->stop_waking();
    return uct::busy;
}

} // namespace weft::tcp
