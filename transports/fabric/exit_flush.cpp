#include "transports/fabric/exit_flush.hpp"

#include "ucs/host.hpp"

#include <cstdlib>

namespace weft::fabric {

namespace {

struct OpenPorts {
    std::mutex mutex;
    ucs::List<ExitFlush> list;

    /// The last process to open a port. Any other is a forked child, whose `mutex` may be stuck.
    std::atomic<std::uint64_t> process = 0;
};

/// Never destroyed, as a worker may outlive this library's static objects.
OpenPorts& open_ports() {
    static auto& ports = *new OpenPorts;
    return ports;
}

/// It must give up, because a signal handler may have called `exit` with the lock held.
bool try_lock_for_a_second(ExitFlush::Lock& lock) noexcept {
    for (int tries = 0; tries < 10'000 && !lock.try_lock(); ++tries)
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    return lock.owns_lock();
}

} // namespace

ExitFlush::ExitFlush(ucs::SpinLock& port_mutex, std::function<void(Lock&)> flush)
    : port_mutex_(port_mutex), flush_(std::move(flush)), process_(ucs::process_id()) {
    OpenPorts& ports = open_ports();
    static const int error = std::atexit(flush_all);
    if (error != 0)
        throw std::bad_alloc();
    const std::lock_guard lock(ports.mutex);
    ports.list.push_new(*this);
    ports.process = process_;
}

ExitFlush::~ExitFlush() {
    const std::lock_guard lock(open_ports().mutex);
    unlink();
}

void ExitFlush::flush_all() noexcept {
    OpenPorts& ports = open_ports();
    if (ports.process != ucs::process_id())
        return;
    const std::lock_guard ports_lock(ports.mutex);
    for (const ExitFlush& port : ports.list)
        if (Lock lock(port.port_mutex_, std::defer_lock);
            port.process_ == ports.process && try_lock_for_a_second(lock))
            port.flush_(lock);
}

} // namespace weft::fabric
