#include "ucp/core/wakeup.hpp"

#include "ucs/fd.hpp"

#include <cerrno>

namespace weft::ucp {

Wakeup::Wakeup(const WakeupOptions& options)
    : events_(options.edge_triggered ? EPOLLIN | EPOLLET : EPOLLIN) {
    watch(signal_.fd());
    watch(timer_.fd());
    epoll_event event{events_, {.ptr = options.user_data}};
    if (options.client_epoll >= 0 &&
        ::epoll_ctl(options.client_epoll, EPOLL_CTL_ADD, set_.fd(), &event) != 0)
        throw ucs::Error(
            UCS_ERR_INVALID_PARAM,
            "the worker's event_fd, {}, can't be joined ({}); pass an epoll descriptor",
            options.client_epoll, ucs::errno_text(errno));
}

void Wakeup::watch(int fd) {
    if (!set_.watch(fd, events_, {}))
        throw ucs::descriptor_error("epoll_ctl", errno);
}

void Wakeup::wait() const noexcept {
    epoll_event event{};
    set_.wait({&event, 1});
}

void Wakeup::set_timer(ucs::Time time) noexcept {
    if (std::exchange(timer_at_, time) != time || (time != ucs::never && time <= ucs::now()))
        timer_.set(time);
}

} // namespace weft::ucp
