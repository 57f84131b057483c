#pragma once

#include "ucs/list.hpp"
#include "ucs/spin_lock.hpp"

#include <cstdint>
#include <functional>
#include <mutex>

namespace weft::fabric {

/// Flushes a port that is still open when its process calls `exit`. A send may be complete while
/// only this process can repeat it, and the program may exit without destroying its worker.
///
/// The port must stay usable, because exit handlers that run later may still communicate.
class ExitFlush : public ucs::ListHook<> {
public:
    using Lock = std::unique_lock<ucs::SpinLock>;

    /// `flush` is called with `port_mutex` held, and has to return within a bounded time. Throws
    /// `std::bad_alloc`.
    ExitFlush(ucs::SpinLock& port_mutex, std::function<void(Lock&)> flush);
    ~ExitFlush();

    ExitFlush(const ExitFlush&) = delete;
    ExitFlush& operator=(const ExitFlush&) = delete;

private:
    static void flush_all() noexcept;

    ucs::SpinLock& port_mutex_;
    std::function<void(Lock&)> flush_;
    std::uint64_t process_;
};

} // namespace weft::fabric
