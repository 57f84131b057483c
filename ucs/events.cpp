#include "ucs/events.hpp"

#include "ucs/fd.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

namespace weft::ucs {

EventSet::EventSet() : fd_(checked_descriptor("epoll_create1", ::epoll_create1(EPOLL_CLOEXEC))) {}

bool EventSet::watch(int fd, std::uint32_t events, epoll_data_t data) const noexcept {
    epoll_event event{events, data};
    return ::epoll_ctl(fd_.get(), EPOLL_CTL_MOD, fd, &event) == 0 ||
           (errno == ENOENT && ::epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) == 0);
}

void EventSet::unwatch(int fd) const noexcept {
    ::epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

std::span<epoll_event> EventSet::poll(std::span<epoll_event> room) const noexcept {
    const int count = ::epoll_wait(fd_.get(), room.data(), static_cast<int>(room.size()), 0);
    return room.first(std::max(count, 0));
}

std::span<epoll_event> EventSet::wait(std::span<epoll_event> room) const noexcept {
    const long count =
        TEMP_FAILURE_RETRY(::epoll_wait(fd_.get(), room.data(), static_cast<int>(room.size()), -1));
    return room.first(std::max(count, 0L));
}

Bell::Bell() : fd_(checked_descriptor("eventfd", ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC))) {}

void Bell::ring() const noexcept {
    ::eventfd_write(fd_.get(), 1);
}

bool Bell::clear() const noexcept {
    eventfd_t count = 0;
    return ::eventfd_read(fd_.get(), &count) == 0;
}

Timer::Timer()
    : fd_(checked_descriptor("timerfd_create",
                             ::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC))) {}

void Timer::set(Time time) const noexcept {
    // A time of zero disarms a timerfd, so a real deadline is at least 1 ns.
    const std::int64_t nanoseconds =
        time == never ? 0 : std::max<std::int64_t>(time.time_since_epoch().count(), 1);
    const itimerspec once{{}, {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
    ::timerfd_settime(fd_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

} // namespace weft::ucs
