#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace weft::ucs {

/// A lock that a polling thread takes often and another thread seldom: one atomic exchange to take,
/// and a plain store to release. Releasing wakes nobody, so a waiter sleeps briefly between tries.
class SpinLock {
public:
    void lock() noexcept {
        if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
            wait();
    }

    bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
    bool is_free() const noexcept { return !held_.load(std::memory_order_relaxed); }

    void unlock() noexcept { held_.store(false, std::memory_order_release); }

private:
    [[gnu::noinline, gnu::cold]] void wait() noexcept {
        constexpr int tries_per_nap = 200;
        for (int tries = 1; held_.load(std::memory_order_relaxed) ||
                            held_.exchange(true, std::memory_order_acquire);
             ++tries)
            if (tries % tries_per_nap == 0)
                std::this_thread::sleep_for(std::chrono::microseconds(10));
    }

    std::atomic<bool> held_ = false;
};

} // namespace weft::ucs
