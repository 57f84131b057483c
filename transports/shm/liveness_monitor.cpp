#include "transports/shm/liveness_monitor.hpp"

#include <algorithm>

namespace weft::shm {

namespace {
constexpr ucs::Duration look_interval = std::chrono::milliseconds(300);
} // namespace

void LivenessMonitor::add(ucs::SysvId peer) {
    const std::lock_guard lock(mutex_);
    peers_.insert(peer);
    // Another thread may have armed the port already.
    service_.call_by(ucs::coarse_now() + look_interval);
}

void LivenessMonitor::remove(ucs::SysvId peer) noexcept {
    const std::lock_guard lock(mutex_);
    peers_.erase(peer);
}

void LivenessMonitor::start() noexcept {
    const std::lock_guard lock(mutex_);
    if (!peers_.empty())
        service_.call_by(ucs::coarse_now() + look_interval);
}

void LivenessMonitor::on_time(ucs::Time now) noexcept {
    const std::lock_guard lock(mutex_);
    if (!std::ranges::all_of(peers_, ucs::SysvMapping::exists)) {
        alarm_ = true;
        if (doorbell_.ring(cookie_))
            return;
    }
    if (!peers_.empty())
        service_.call_by(now + look_interval);
}

} // namespace weft::shm
