#pragma once

#include "transports/shm/doorbell.hpp"
#include "ucs/service.hpp"
#include "ucs/sysv.hpp"

#include <mutex>
#include <unordered_set>

namespace weft::shm {

/// A peer that dies rings no doorbell. So while a port's owner sleeps, the service thread looks at
/// its peers' tokens, and rings when one is gone. The owner's descriptor stays quiet until then.
class LivenessMonitor final : private ucs::Service::Client {
public:
    /// Throws `ucs::Error`.
    explicit LivenessMonitor(std::uint64_t port_cookie) : cookie_(port_cookie) {}

    /// Throws `std::bad_alloc`.
    void add(ucs::SysvId peer);
    void remove(ucs::SysvId peer) noexcept;

    /// The owner is about to sleep.
    void start() noexcept;

    /// Whether it has rung since the last call.
    bool take_alarm() noexcept { return alarm_.exchange(false); }

private:
    void on_time(ucs::Time now) noexcept override;

    std::uint64_t cookie_;
    Doorbell doorbell_;
    std::atomic<bool> alarm_ = false;

    std::mutex mutex_;
    std::unordered_set<ucs::SysvId> peers_;

    ucs::Service service_{*this};
};

} // namespace weft::shm
