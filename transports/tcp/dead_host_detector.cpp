#include "transports/tcp/dead_host_detector.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace weft::tcp {

namespace {

// The kernel's keepalive counts in these.
constexpr ucs::Duration shortest_interval = std::chrono::seconds(1);

/// Zeros if there is none.
tcp_info info_of(int socket) noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

} // namespace

bool DeadHostDetector::is_asking_in_vain(int socket) noexcept {
    const tcp_info info = info_of(socket);
    return info.tcpi_retransmits != 0 || info.tcpi_probes > 1;
}

void DeadHostDetector::add(Watch& watch, int socket) noexcept {
    const std::lock_guard lock(mutex_);
    watch.socket = socket;
    watches_.push_back(watch);
    plan_round(ucs::now());
}

void DeadHostDetector::remove(Watch& watch) noexcept {
    const std::lock_guard lock(mutex_);
    watch.unlink();
}

void DeadHostDetector::plan_round(ucs::Time now) noexcept {
    if (!watches_.empty() && interval_ != ucs::Duration::max())
        service_.call_by(ucs::later(now, std::max(interval_, shortest_interval) / 2));
}

void DeadHostDetector::on_time(ucs::Time now) noexcept {
    const std::lock_guard lock(mutex_);
    for (Watch& watch : watches_)
        if (is_silent(watch) && !watch.silent.exchange(true))
            ::shutdown(watch.socket, SHUT_RD);
    plan_round(now);
}

// Silence alone proves nothing, since the kernel asks a host whose window is shut at intervals that
// grow to two minutes. It must also have asked several times in vain.
bool DeadHostDetector::is_silent(Watch& watch) const noexcept {
    const tcp_info info = info_of(watch.socket);
    const ucs::Duration silence =
        std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
    const ucs::Duration interval = std::max(interval_, shortest_interval);
    if (silence < interval / 4 * 3)
        watch.retransmits_when_heard = info.tcpi_retransmits;
    return silence / 2 >= interval &&
           (info.tcpi_retransmits >= watch.retransmits_when_heard + 2 || info.tcpi_probes >= 3);
}

} // namespace weft::tcp
