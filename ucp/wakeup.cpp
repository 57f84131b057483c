#include "ucp/wakeup.hpp"

#include "ucs/host.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <cerrno>

namespace weft::ucp {

namespace {

ucs::Fd checked(const char* call, int fd) {
    if (fd < 0)
        throw ucs::descriptor_error(call, errno);
    return ucs::Fd(fd);
}

} // namespace

Wakeup::Wakeup(const WakeupOptions& options)
    : epoll_(checked("epoll_create1", ::epoll_create1(EPOLL_CLOEXEC))),
      signal_(checked("eventfd", ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC))),
      timer_(
          checked("timerfd_create", ::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC))),
      events_(options.edge_triggered ? EPOLLIN | EPOLLET : EPOLLIN) {
    watch(signal_.get());
    watch(timer_.get());
    epoll_event event{events_, {.ptr = options.user_data}};
    if (options.client_epoll >= 0 &&
        ::epoll_ctl(options.client_epoll, EPOLL_CTL_ADD, epoll_.get(), &event) != 0)
        throw ucs::Error(
            UCS_ERR_INVALID_PARAM,
            "the worker's event_fd, {}, can't be joined ({}); pass an epoll descriptor",
            options.client_epoll, ucs::errno_text(errno));
}

void Wakeup::watch(int fd) {
    epoll_event event{events_, {}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
        throw ucs::descriptor_error("epoll_ctl", errno);
}

void Wakeup::signal() const noexcept {
    ::eventfd_write(signal_.get(), 1);
}

void Wakeup::wait() const noexcept {
    epoll_event event{};
    while (::epoll_wait(epoll_.get(), &event, 1, -1) < 0 && errno == EINTR) {
    }
}

bool Wakeup::take_signal() const noexcept {
    eventfd_t count = 0;
    return ::eventfd_read(signal_.get(), &count) == 0;
}

void Wakeup::set_timer(std::optional<ucs::Duration> delay) noexcept {
    if (!std::exchange(timer_set_, delay.has_value()) && !delay)
        return;
    const std::int64_t nanoseconds = delay.value_or(ucs::Duration::zero()).count();
    const itimerspec once{{}, {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
    ::timerfd_settime(timer_.get(), 0, &once, nullptr);
}

} // namespace weft::ucp
