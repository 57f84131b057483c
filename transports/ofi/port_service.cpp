// How the service thread stands in for a port's owner, and wakes it.

#include "transports/ofi/port.hpp"

namespace weft::ofi {

namespace {

constexpr int polls_per_turn = 16;

// Where nothing would wake it, it naps for a part of the time since anything last happened.
constexpr ucs::Duration shortest_nap = std::chrono::microseconds(50);
constexpr ucs::Duration longest_nap = std::chrono::milliseconds(20);
constexpr int naps_per_silence = 4;

} // namespace

uct::Status OfiPort::arm() noexcept {
    const PortLock lock(mutex);
    if (attendance_.attended())
        last_activity_ = ucs::now();
    attendance_.note_absence();
    stand_in();
    return alert_.raised() ? uct::busy : uct::done;
}

void OfiPort::on_time(ucs::Time now) noexcept {
    if (attendance_.look(*service_, now))
        return;
    const PortLock lock(mutex);
    if (attendance_.attended())
        last_activity_ = now;
    attendance_.note_absence();
    stand_in();
}

void OfiPort::on_ready(int /*fd*/) noexcept {
    const PortLock lock(mutex);
    watching_ = false;
    if (!attendance_.attended())
        stand_in();
}

void OfiPort::stand_in() noexcept {
    if (closing_)
        return;
    int rounds = 0;
    while (rounds < polls_per_turn && poll())
        ++rounds;
    keep_up();
    const int fd = endpoint.wait_fd();
    if (fd < 0 || !endpoint.may_sleep())
        watching_ = false;
    else if (!watching_)
        watching_ = service_->watch(fd, EPOLLIN | EPOLLONESHOT);
    leave(rounds != 0);
}

/// Sees to it that whatever has to happen next does, though the owner doesn't poll.
[[gnu::noinline]] void OfiPort::leave(bool was_active) noexcept {
    if (has_news())
        alert_.raise();
    const ucs::Time now = ucs::now();
    if (was_active)
        last_activity_ = now;
    // Not every provider's descriptor tells of all that needs doing, such as a send of our own, so
    // it looks anyway, only more rarely.
    const ucs::Duration silence = now - last_activity_;
    const bool is_woken = watching_ && due_.empty() && !copier.is_busy();
    service_->call_by(
        now + (is_woken ? std::clamp(4 * silence, 4 * shortest_nap, 2 * tick_interval)
                        : std::clamp(silence / naps_per_silence, shortest_nap, longest_nap)));
}

} // namespace weft::ofi
