#include "transports/verbs/port.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "uct/liveness.hpp"

#include <thread>

namespace weft::verbs {

namespace {

constexpr int completions_per_poll = 16;
constexpr unsigned messages_per_poll = 64;

// Looking for channels whose time has come goes through all that have one, so it is not done
// oftener than this for each of them.
constexpr ucs::Duration scan_cost = std::chrono::microseconds(1);

constexpr ucs::Duration upkeep_interval = std::chrono::milliseconds(250);
constexpr std::size_t checks_per_upkeep = 512;

CqHandle make_completion_queue(const Device& device, const PortShape& shape,
                               ibv_comp_channel* events) {
    const std::size_t size = shape.depths.sends + shape.depths.receives + shape.carrier_completions;
    return checked<CqHandle>(
        "ibv_create_cq",
        ibv().create_cq(device.context(), static_cast<int>(size), nullptr, events, 0));
}

} // namespace

VerbsPort::VerbsPort(Device& device_port, const PortShape& port_shape, uct::Receiver& receiver,
                     const uct::PortOptions& options)
    : device(device_port), shape(port_shape), owner(receiver),
      events_(checked<EventsHandle>("ibv_create_comp_channel",
                                    ibv().create_comp_channel(device.context()))),
      completions_(make_completion_queue(device, shape, events_.get())),
      datagrams(device, completions(), shape.datagram_size, shape.depths),
      address_(device.address()), carrier_(shape.make_carrier(*this)), alert_(options) {
    address_.id = ucs::random_id();
    address_.queue_pair = datagrams.number();
    address_.queue_key = datagrams.key();
    address_.flags |= shape.address_flags;
    never_block_on(events_->fd);
    check("ibv_req_notify_cq", ibv_req_notify_cq(completions(), 0));
    armed_ = true;
    exit_flush_.emplace(mutex, [this](PortLock& lock) { flush_before_exit(lock); });
    if (!service_.emplace(static_cast<Client&>(*this)).watch(events_->fd, EPOLLIN))
        throw ucs::descriptor_error("epoll_ctl", errno);
    device.subscribe(*this);
}

VerbsPort::~VerbsPort() {
    exit_flush_.reset();
    close_channels();
    device.unsubscribe(*this);
    service_->unwatch(events_->fd);
    service_.reset();
    if (armed_ && device.is_soft_roce())
        disarm();
    inbox_.clear();
    delivered_.clear();
    channels_.delete_all();
}

[[gnu::flatten]] unsigned VerbsPort::progress() noexcept {
    PortLock lock(mutex);
    // A failure waits for the next poll. By then the owner has polled its other ports, where a rail
    // that the same peer has just opened may hold its last data.
    const bool failures_due = std::exchange(failures_seen_, channels_.has_ended());
    unsigned events = deliver(owner, lock);
    if (carrier_->has_reports)
        events += carrier_->report(lock);
    if (failures_due) [[unlikely]]
        events += channels_.report_failures(owner, lock);
    return events;
}

unsigned VerbsPort::deliver(uct::Receiver& receiver) noexcept {
    PortLock lock(mutex);
    const unsigned events = deliver(receiver, lock);
    if (channels_.has_ended() || carrier_->has_reports)
        alert_.raise(); // Those are for the owner.
    return events;
}

unsigned VerbsPort::deliver(uct::Receiver& receiver, PortLock& lock) noexcept {
    attendance_.note_poll(*service_);
    if (alert_.raised()) [[unlikely]]
        alert_.take();
    poll();
    unsigned events = std::exchange(news_, false) ? 1 : 0;
    if (inbox_.empty()) {
        release_delivered();
        return events;
    }

    Parcels round;
    for (unsigned count = 0; count < messages_per_poll && !inbox_.empty(); ++count)
        round.push_back(inbox_.front());
    ucs::List<Parcel> done;
    lock.unlock();
    for (; Parcel* parcel = round.first(); ++events) {
        if (!receiver.on_message(*parcel->from, message_in(*parcel)))
            break;
        done.push_back(*parcel);
    }
    lock.lock();
    for (const Parcel& parcel : done)
        parcel.from->on_taken();
    release_delivered();
    delivered_.splice(done);
    if (!round.empty()) [[unlikely]] {
        round.splice(inbox_);
        inbox_.splice(round);
    }
    if (!due_.empty()) [[unlikely]] {
        poll_time_ = {};
        serve_due();
    }
    return events;
}

void VerbsPort::release_delivered() noexcept {
    if (delivered_.empty())
        return;
    delivered_.clear();
    restock();
}

void VerbsPort::restock() noexcept {
    if (datagrams.stock().is_low())
        datagrams.restock();
    if (carrier_->stock != nullptr && carrier_->stock->is_low())
        carrier_->restock();
}

/// True if there may be more.
bool VerbsPort::poll() noexcept {
    post_held();
    const bool more = take_completions();
    if (!timed_.empty() && poll_time() >= next_deadline_) [[unlikely]]
        find_overdue();
    serve_due();
    if (datagrams.is_broken() && !broken_) [[unlikely]]
        repair();
    return more;
}

[[gnu::noinline]] void VerbsPort::find_overdue() noexcept {
    ucs::Time earliest = ucs::never;
    ucs::Time not_before = poll_time();
    for (VerbsChannel* next = timed_.first(); next != nullptr; not_before += scan_cost) {
        VerbsChannel& channel = *std::exchange(next, timed_.after(*next));
        if (channel.deadline <= poll_time())
            schedule(channel);
        else
            earliest = std::min(earliest, channel.deadline);
    }
    next_deadline_ = std::max(earliest, not_before);
}

bool VerbsPort::take_completions() noexcept {
    poll_time_ = {};
    std::array<ibv_wc, completions_per_poll> room;
    const int count = broken_ ? 0 : ibv_poll_cq(completions(), completions_per_poll, room.data());
    if (count <= 0) [[likely]] {
        if (count < 0) [[unlikely]]
            give_up("polling its completion queue failed");
        return false;
    }
    for (const ibv_wc& completion : std::span(room).first(count)) {
        if (completion.qp_num != address_.queue_pair)
            carrier_->complete(completion);
        else if (Parcel* datagram = datagrams.complete(completion))
            on_datagram(*datagram);
    }
    restock();
    return count == completions_per_poll;
}

void VerbsPort::serve_due() noexcept {
    while (VerbsChannel* channel = due_.first()) {
        channel->ucs::ListHook<Scheduled>::unlink();
        file(*channel, channel->serve());
    }
    datagrams.flush();
}

void VerbsPort::file(VerbsChannel& channel, ucs::Time deadline) noexcept {
    const bool is_filed = channel.ucs::ListHook<Scheduled>::linked();
    if (deadline == ucs::never || (is_filed && channel.deadline <= deadline))
        return;
    channel.deadline = deadline;
    if (timed_.empty() || deadline < next_deadline_)
        next_deadline_ = deadline;
    if (!is_filed)
        timed_.push_new(channel);
}

void VerbsPort::serve_now(VerbsChannel& channel) noexcept {
    poll_time_ = {};
    schedule(channel);
    serve_due();
    if (!attendance_.attended()) [[unlikely]]
        leave();
}

void VerbsPort::served(VerbsChannel& channel, ucs::Time deadline, bool more_follows) noexcept {
    file(channel, deadline);
    if (!more_follows || !may_hold(datagrams.staged()))
        datagrams.flush();
    if (!attendance_.attended()) [[unlikely]]
        leave();
}

void VerbsPort::post_held() noexcept {
    datagrams.flush();
    if (carrier_->has_held)
        carrier_->post_held();
}

bool VerbsPort::await(PortLock& lock, ucs::Duration limit,
                      const std::function<bool()>& done) noexcept {
    for (uct::RunningClock clock; poll(), !done();) {
        if (clock.read() >= limit)
            break;
        lock.unlock();
        std::this_thread::yield();
        lock.lock();
    }
    if (!attendance_.attended())
        leave();
    return done();
}

void VerbsPort::tick(ucs::Time /*now*/) noexcept {
    if (!channels_.in_use())
        return;
    const PortLock lock(mutex);
    keep_up(ucs::now());
    if (!attendance_.attended())
        leave();
}

void VerbsPort::keep_up(ucs::Time now) noexcept {
    if (now < next_upkeep_)
        return;
    // Under a flood it may never be found empty, and then the carrier's work can wait.
    bool more = true;
    for (int round = 0; round < 64 && more; ++round)
        more = take_completions();
    const bool unfinished = more || carrier_->keep_up(now);
    channels_.check_some(checks_per_upkeep, [&](VerbsChannel& channel) { channel.check(now); });
    serve_due();
    next_upkeep_ = unfinished || !channels_.empty() ? now + upkeep_interval : ucs::never;
}

[[gnu::cold, gnu::noinline]] void VerbsPort::repair() noexcept {
    try {
        datagrams.reset();
        while (take_completions()) {
        }
        datagrams.restart();
    } catch (const std::exception& error) {
        give_up(error.what());
    }
}

bool VerbsPort::has_news() const noexcept {
    return news_ || !inbox_.empty() || channels_.has_ended() || carrier_->has_reports;
}

} // namespace weft::verbs
