#include "transports/fabric/port.hpp"

#include "ucs/log.hpp"

#include <cassert>
#include <thread>

namespace weft::fabric {

namespace {

constexpr unsigned messages_per_poll = 64;
constexpr int polls_per_turn = 16; // of the service thread

// Finding the overdue timers scans all of them, so the next scan waits this long for each.
constexpr ucs::Duration scan_cost = std::chrono::microseconds(1);

constexpr ucs::Duration upkeep_interval = std::chrono::milliseconds(250);
constexpr std::size_t checks_per_upkeep = 512;

constexpr ucs::Duration pause_while_closing = std::chrono::microseconds(100);

} // namespace

Port::Port(uct::Receiver& receiver, const uct::PortOptions& options, const Timeouts& timeouts)
    : owner(receiver), timeouts_(timeouts), alert_(options) {}

Port::~Port() {
    assert(!channels_.has_ended() && inbox_.empty());
}

void Port::start() {
    exit_flush_.emplace(mutex, [this](PortLock& lock) { flush_before_exit(lock); });
    service_.emplace(static_cast<Client&>(*this));
}

// Channels.

Channel& Port::add_channel(std::unique_ptr<Channel> channel) {
    const bool was_in_use = channels_.in_use();
    Channel& added = channels_.add(std::move(channel));
    if (!was_in_use)
        alert_.call_attention();
    return added;
}

bool Port::route_request(std::uint64_t from_port, const ConnectRequest& request,
                         const std::function<std::unique_ptr<Channel>()>& make) {
    const bool is_reply = request.heard != ucs::SlotId::none;
    if (Channel* known = channels_.find_remote(from_port)) {
        if (is_reply && request.heard != known->id())
            return false;
        if (!known->is_superseded_by(request)) {
            known->on_request(request);
            return true;
        }
        known->break_off(UCS_ERR_CONNECTION_RESET);
    }
    std::unique_ptr<Channel> made = is_reply ? nullptr : make();
    if (!made)
        return false;
    Channel& channel = add_channel(std::move(made));
    channel.on_request(request);
    // The owner has never heard of this channel, and so will not report its failure.
    if (channel.has_ended())
        ucs::log::warn_once(ucs::format("{} can't answer a peer: {}", channel.attributes().label(),
                                        channel.failure_reason()));
    return true;
}

void Port::break_all(uct::Status status, std::string_view reason) noexcept {
    channels_.visit_all([&](Channel& channel) { channel.break_off(status, reason); });
}

// The owner's polls.

[[gnu::flatten]] unsigned Port::progress() noexcept {
    const std::lock_guard lock(mutex);
    // A failure waits for the next poll. By then the owner has polled its other ports, where a rail
    // that the same peer has just opened may hold its last data.
    const bool failures_due = std::exchange(saw_ended_, channels_.has_ended());
    const unsigned events = poll_and_deliver(owner);
    return has_reports_ || failures_due ? events + report(failures_due) : events;
}

unsigned Port::deliver(uct::Receiver& receiver) noexcept {
    const PortLock lock(mutex);
    const unsigned events = poll_and_deliver(receiver);
    if (channels_.has_ended() || has_reports_)
        alert_.raise(); // Only the owner may be told of those.
    return events;
}

unsigned Port::poll_and_deliver(uct::Receiver& receiver) noexcept {
    if (monitor_.note_poll()) [[unlikely]]
        wake_by(now() + PollMonitor::first_delay);
    if (alert_.raised()) [[unlikely]]
        alert_.take();
    poll();
    const unsigned events = std::exchange(has_event_, false) ? 1 : 0;
    return inbox_.empty() ? events : events + deliver_inbox(receiver);
}

[[gnu::noinline, gnu::flatten]] unsigned Port::deliver_inbox(uct::Receiver& receiver) noexcept {
    // Others only append to the inbox, so the links up to its present end can be read unlocked.
    const Buffer* const last = inbox_.last();
    Buffer* next = &inbox_.front();
    unsigned count = 0;
    mutex.unlock();
    while ((next->from->is_severed() || receiver.on_message(*next->from, message_in(*next))) &&
           ++count < messages_per_poll && next != last)
        next = inbox_.after(*next);
    mutex.lock();
    for (unsigned left = count; left != 0; --left) {
        inbox_.front().from->on_delivered();
        inbox_.front().release();
    }
    if (!due_.empty()) [[unlikely]] {
        poll_time_ = {};
        serve_due();
    }
    return count;
}

/// Runs completions, and after the last of them reports failures, each without the lock.
[[gnu::noinline]] unsigned Port::report(bool failures) noexcept {
    unsigned count = 0;
    while (has_reports_ && count < messages_per_poll) {
        const auto [completion, status] = take_report();
        has_reports_ = completion != nullptr;
        if (completion == nullptr)
            break;
        mutex.unlock();
        completion->notify(*completion, status);
        mutex.lock();
        ++count;
    }
    if (!failures || has_reports_)
        return count;
    return count + channels_.delete_ended([&](Channel& channel) {
        mutex.unlock();
        owner.on_failure(channel, channel.failure());
        mutex.lock();
    });
}

bool Port::await(PortLock& lock, ucs::Duration limit, const std::function<bool()>& done) noexcept {
    RunningClock clock(now());
    bool is_done = false;
    while (poll(), !(is_done = done()) && clock.read(now()) < limit) {
        lock.unlock();
        pause({});
        lock.lock();
    }
    note_activity();
    return is_done;
}

void Port::pause(ucs::Duration time) noexcept {
    if (time == ucs::Duration{})
        std::this_thread::yield();
    else
        std::this_thread::sleep_for(time);
}

// Serving channels.

/// True if the device had anything.
bool Port::poll() noexcept {
    poll_time_ = {};
    const bool any = poll_device();
    if (!timed_.empty() && poll_time() >= next_deadline_) [[unlikely]]
        schedule_overdue();
    if (!due_.empty())
        serve_due();
    return any;
}

[[gnu::noinline]] void Port::schedule_overdue() noexcept {
    ucs::Time earliest = ucs::never;
    ucs::Time not_before = poll_time();
    for (Channel* next = timed_.first(); next != nullptr; not_before += scan_cost) {
        Channel& channel = *std::exchange(next, timed_.after(*next));
        if (channel.deadline_ <= poll_time())
            schedule(channel);
        else
            earliest = std::min(earliest, channel.deadline_);
    }
    next_deadline_ = std::max(earliest, not_before);
}

[[gnu::noinline]] void Port::serve_due() noexcept {
    while (Channel* channel = due_.first()) {
        channel->ucs::ListHook<Scheduled>::unlink();
        schedule_at(*channel, channel->serve());
    }
    post_deferred();
}

void Port::schedule_at(Channel& channel, ucs::Time deadline) noexcept {
    const bool is_listed = channel.ucs::ListHook<Scheduled>::linked();
    if (deadline == ucs::never || (is_listed && channel.deadline_ <= deadline))
        return;
    channel.deadline_ = deadline;
    if (timed_.empty() || deadline < next_deadline_)
        next_deadline_ = deadline;
    if (!is_listed)
        timed_.push_new(channel);
}

void Port::serve_now(Channel& channel) noexcept {
    poll_time_ = {};
    schedule(channel);
    serve_due();
    note_activity();
}

// Upkeep.

void Port::start_upkeep() noexcept {
    next_upkeep_ = std::min(next_upkeep_, now() + upkeep_interval);
}

void Port::tick(ucs::Time /*now*/) noexcept {
    if (!channels_.in_use())
        return;
    const PortLock lock(mutex);
    keep_up();
    if (!owner_polls())
        arrange_wakeup(false);
}

void Port::keep_up() noexcept {
    poll_time_ = {};
    const ucs::Time time = poll_time();
    if (time < next_upkeep_)
        return;
    const bool unfinished = maintain(time);
    const ucs::Duration running_time = running_clock_.read(time);
    channels_.visit_some(checks_per_upkeep, [&](Channel& channel) { channel.check(running_time); });
    serve_due();
    next_upkeep_ = unfinished || !channels_.empty() ? time + upkeep_interval : ucs::never;
}

// Polling for an owner that sleeps or computes.

uct::Status Port::arm() noexcept {
    const PortLock lock(mutex);
    on_owner_absent();
    return alert_.raised() ? uct::busy : uct::done;
}

void Port::on_time(ucs::Time now) noexcept {
    // This look takes no lock, because an owner that polls holds it most of the time.
    if (const std::optional<ucs::Duration> delay = monitor_.look())
        return wake_by(now + *delay);
    const PortLock lock(mutex);
    on_owner_absent();
}

void Port::on_owner_absent() noexcept {
    const bool has_just_left = owner_polls();
    monitor_.note_absence();
    poll_for_owner(has_just_left);
}

void Port::poll_for_owner(bool was_active) noexcept {
    if (!is_open())
        return;
    arm_device();
    int polls = 0;
    while (polls < polls_per_turn && poll())
        ++polls;
    keep_up();
    watch_device();
    if (polls == polls_per_turn)
        wake_by(now());
    if (!owner_polls() || needs_owner())
        arrange_wakeup(was_active || polls != 0);
}

bool Port::needs_owner() const noexcept {
    return has_event_ || has_reports_ || !inbox_.empty() || channels_.has_ended();
}

[[gnu::noinline]] void Port::arrange_wakeup(bool was_active) noexcept {
    if (needs_owner())
        alert_.raise();
    const ucs::Time for_channels = !due_.empty()     ? now()
                                   : !timed_.empty() ? next_deadline_
                                                     : ucs::never;
    wake_by(std::min({for_channels, next_upkeep_, next_poll(was_active)}));
}

// Closing.

void Port::flush_before_exit(PortLock& lock) noexcept {
    if (channels_.empty())
        return;
    await(lock, timeouts_.linger, [&] {
        bool all_done = true;
        channels_.visit_all([&](Channel& channel) {
            const bool is_done =
                channel.connecting() || (channel.settle_before_exit() && channel.is_drained());
            all_done = all_done && is_done;
        });
        return all_done;
    });
    poll(); // A provider may hold the last receipts until it is polled again.
}

void Port::close() noexcept {
    exit_flush_.reset();
    PortLock lock(mutex);
    assert(is_open());
    state_ = State::closed;
    ucs::Time leave_at = ucs::never;
    for (RunningClock clock(now()); !channels_.empty() && clock.read(now()) < timeouts_.linger;) {
        bool all_drained = true;
        channels_.visit_all([&](Channel& channel) {
            // A goodbye lets the peer go, and with it the target of this side's last writes.
            const bool is_drained = channel.is_drained();
            if (is_drained || !is_copying())
                channel.close();
            all_drained = all_drained && is_drained;
        });
        if (all_drained && leave_at == ucs::never) {
            leave_at = now() + goodbye_timeout;
            channels_.visit_all([&](Channel& channel) { channel.hurry_goodbye(now()); });
        }
        if (all_drained && now() >= leave_at)
            break;
        inbox_.clear();
        keep_up();
        if (poll() || channels_.empty())
            continue;
        lock.unlock();
        pause(pause_while_closing);
        lock.lock();
    }
    poll(); // As in `flush_before_exit`.
}

void Port::stop() noexcept {
    assert(!is_open());
    service_.reset();
    inbox_.clear();
    channels_.delete_all();
}

} // namespace weft::fabric
