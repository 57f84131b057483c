// How the service thread stands in for a port's owner, and wakes it.

#include "transports/verbs/port.hpp"

#include <poll.h>
#include <unistd.h>

namespace weft::verbs {

namespace {

constexpr int polls_per_turn = 16;
constexpr int last_event_patience_ms = 1000;

} // namespace

uct::Status VerbsPort::arm() noexcept {
    const PortLock lock(mutex);
    attendance_.note_absence();
    stand_in();
    return alert_.raised() ? uct::busy : uct::done;
}

void VerbsPort::on_time(ucs::Time now) noexcept {
    if (attendance_.look(*service_, now))
        return;
    const PortLock lock(mutex);
    attendance_.note_absence();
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
    if (!attendance_.attended() || ucs::now() < handshaking_until_)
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
    if (!attendance_.attended() || has_news())
        leave();
}

/// Sees to it that whatever has to happen next does, though the owner doesn't poll.
[[gnu::noinline]] void VerbsPort::leave() noexcept {
    if (has_news())
        alert_.raise();
    service_->call_by(std::min(timed_.empty() ? ucs::never : next_deadline_, next_upkeep_));
}

// Soft-RoCE in Linux 6.1 frees a completion queue even while its event is on the way, which
// corrupts the kernel. No call takes a request for an event back, so this causes the event and
// waits for it.
void VerbsPort::disarm() noexcept {
    pollfd event{events_->fd, POLLIN, 0};
    if (datagrams.stop())
        TEMP_FAILURE_RETRY(::poll(&event, 1, last_event_patience_ms));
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
    service_->unwatch(events_->fd); // That of a removed device is always ready.
    leave();
}

} // namespace weft::verbs
