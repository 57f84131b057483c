#pragma once

#include "ucs/clock.hpp"
#include "ucs/fd.hpp"

#include <sys/epoll.h>

#include <cstdint>
#include <span>

/// Descriptors to sleep on. Each constructor throws `ucs::Error`, which names the limit if there
/// are no descriptors left.
namespace weft::ucs {

/// An epoll set.
class EventSet {
public:
    EventSet();

    int fd() const noexcept { return fd_.get(); }

    /// Adds a descriptor, or changes what is asked of it. False, with `errno` set, on failure.
    bool watch(int fd, std::uint32_t events, epoll_data_t data) const noexcept;

    /// Removes a descriptor. Closing it is not enough, as a forked child may hold it open.
    void unwatch(int fd) const noexcept;

    /// Fills `room` with ready events, and returns the part that it filled.
    std::span<epoll_event> poll(std::span<epoll_event> room) const noexcept;
    std::span<epoll_event> wait(std::span<epoll_event> room) const noexcept;

private:
    Fd fd_;
};

/// An eventfd. It is readable from `ring`, which any thread may call, until `clear`.
class Bell {
public:
    Bell();

    int fd() const noexcept { return fd_.get(); }
    void ring() const noexcept;

    /// Tells whether it had been rung.
    bool clear() const noexcept;

private:
    Fd fd_;
};

/// A timerfd. It is readable from the time that it is set to, until it is set again.
class Timer {
public:
    Timer();

    int fd() const noexcept { return fd_.get(); }
    void set(Time time) const noexcept;

private:
    Fd fd_;
};

} // namespace weft::ucs
