// How the service thread stands in for a port's owner, and wakes it.

#include "transports/verbs/port.hpp"

namespace weft::verbs {

namespace {

// A silent owner is noticed after one or two looks. Each takes the CPU from one that polls, so they
// become rarer while it does.
constexpr ucs::Duration first_look = std::chrono::milliseconds(10);
constexpr ucs::Duration rarest_look = std::chrono::milliseconds(40);

constexpr int polls_per_turn = 16;

} // namespace

[[gnu::noinline]] void VerbsPort::attend() noexcept {
    attended_ = true;
    service_->call_by(ucs::now() + first_look);
}

uct::Status VerbsPort::arm() noexcept {
    const PortLock lock(mutex);
    attended_ = false;
    polled_ = false;
    stand_in();
    return alert_.raised() ? uct::busy : uct::done;
}

void VerbsPort::on_time(ucs::Time now) noexcept {
    // Without the lock, which a polling owner holds most of the time.
    if (polled_.exchange(false)) {
        look_interval_ = std::min(look_interval_ + first_look, rarest_look);
        return service_->call_by(now + look_interval_);
    }
    look_interval_ = {};
    const PortLock lock(mutex);
    attended_ = false;
    stand_in();
}

void VerbsPort::on_ready(int /*fd*/) noexcept {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    if (ibv().get_cq_event(events_.get(), &queue, &unused) != 0)
        return;
    ibv().ack_cq_events(queue, 1);
    const PortLock lock(mutex);
    armed_ = false;
    // A handshake has several steps, and the owner may go silent between any two.
    if (!attended_ || ucs::now() < handshaking_until_)
        stand_in();
}

void VerbsPort::stand_in() noexcept {
    // Before polling, since only a later completion makes an event.
    if (!armed_ && !broken_)
        armed_ = ibv_req_notify_cq(completions(), 0) == 0;
    release_delivered();
    keep_up(ucs::now());
    bool more = true;
    for (int round = 0; round < polls_per_turn && more; ++round)
        more = poll();
    if (more)
        service_->call_by(ucs::now());
    if (!attended_ || has_news())
        leave();
}

/// Sees to it that whatever has to happen next does, though the owner doesn't poll.
[[gnu::noinline]] void VerbsPort::leave() noexcept {
    if (has_news())
        alert_.raise();
    service_->call_by(std::min(timed_.empty() ? ucs::never : next_deadline_, next_upkeep_));
}

void VerbsPort::on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept {
    const PortLock lock(mutex);
    // Completions say more than the event, so they come first.
    stand_in();
    if (number == address_.queue_pair)
        datagrams.note_error();
    else
        carrier_->on_queue_pair_event(number, event);
    stand_in();
}

void VerbsPort::on_fatal_event(const void* queue, const char* text) noexcept {
    const PortLock lock(mutex);
    if (queue != nullptr && queue != completions() && !carrier_->owns(queue))
        return;
    give_up(text);
    leave();
}

} // namespace weft::verbs
