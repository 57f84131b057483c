#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace weft::ucs {

/// A re-entrant lock that its owner takes and releases with plain loads and stores. One other
/// thread may borrow it, and pays for both sides with `membarrier`.
///
/// The owner stores `depth_` and then loads `wanted_`. The borrower stores `wanted_`, makes every
/// running thread of the process pass a memory barrier, and then loads `depth_`. So at least one of
/// them sees the other.
class BiasedLock {
public:
    /// Whether the kernel lets a thread borrow.
    static bool is_supported() noexcept;

    // For the owner, which may be any one thread at a time.

    /// Fails if the lock is wanted, even where `lock` would not wait.
    [[gnu::always_inline]] bool try_lock() noexcept {
        if (enter()) [[likely]]
            return true;
        unlock();
        return false;
    }

    void lock() noexcept {
        if (!enter()) [[unlikely]]
            wait_for_borrower();
    }

    [[gnu::always_inline]] void unlock() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }

    // For the borrower.

    /// False if the owner has yet to get its turn, or stays inside for long.
    bool try_borrow() noexcept;
    void give_back() noexcept;
    bool owner_waits() const noexcept { return owner_waits_.load(std::memory_order_relaxed); }

private:
    [[gnu::always_inline]] bool enter() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return !wanted_.load(std::memory_order_acquire);
    }

    [[gnu::cold]] void wait_for_borrower() noexcept;

    std::atomic<unsigned> depth_ = 0;
    std::atomic<bool> wanted_ = false;
    std::atomic<bool> owner_waits_ = false;
    bool registered_ = false; ///< for `membarrier`; only the borrower uses it
    std::mutex mutex_;        ///< for the sleeps of both
    std::condition_variable changed_;
};

} // namespace weft::ucs
