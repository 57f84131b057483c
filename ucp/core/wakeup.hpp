#pragma once

#include "ucs/events.hpp"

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

    int fd() const noexcept { return set_.fd(); }

    /// From any thread, without the worker's lock.
    void signal() const noexcept { signal_.ring(); }
    void wait() const noexcept;

    /// Clears the signal, and tells whether there was one.
    bool take_signal() const noexcept { return signal_.clear(); }

    /// Replaces the timer, and clears one that has fired.
    void set_timer(ucs::Time time) noexcept;

private:
    ucs::EventSet set_;
    ucs::Bell signal_;
    ucs::Timer timer_;
    std::uint32_t events_;
    ucs::Time timer_at_ = ucs::never;
};

} // namespace weft::ucp
