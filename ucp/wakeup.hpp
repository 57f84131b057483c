#pragma once

#include "ucs/clock.hpp"
#include "ucs/fd.hpp"

#include <cstdint>
#include <optional>

namespace weft::ucp {

struct WakeupOptions {
    bool edge_triggered = false;
    int client_epoll = -1;     ///< an epoll set of the client's to join
    void* user_data = nullptr; ///< what that set reports for this worker
};

/// The one descriptor that a worker sleeps on: an epoll set of its ports' descriptors, a signal
/// from other threads, and a timer.
class Wakeup {
public:
    /// Both throw `ucs::Error`.
    explicit Wakeup(const WakeupOptions& options);
    void watch(int fd);

    int fd() const noexcept { return epoll_.get(); }

    /// From any thread, without the worker's lock.
    void signal() const noexcept;
    void wait() const noexcept;

    /// Clears the signal, and tells whether there was one.
    bool take_signal() const noexcept;

    /// Replaces the timer, and clears one that has fired.
    void set_timer(std::optional<ucs::Duration> delay) noexcept;

private:
    ucs::Fd epoll_;
    ucs::Fd signal_;
    ucs::Fd timer_;
    std::uint32_t events_;
    bool timer_set_ = false;
};

} // namespace weft::ucp
