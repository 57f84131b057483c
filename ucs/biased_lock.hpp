#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>

namespace weft::ucs {

/// A re-entrant lock that its owner takes and releases with plain loads and stores. One other
/// thread may borrow it, and pays for both sides with `membarrier`.
///
/// The owner marks itself inside and then loads `wanted_`. The borrower stores `wanted_`, makes
/// every running thread of the process pass a memory barrier, and then loads the marks. So at least
/// one of them sees the other.
class BiasedLock {
public:
    /// Whether the kernel lets a thread borrow.
    static bool is_supported() noexcept;

    // For the owner, which may be any one thread at a time.

    /// The two kinds of critical section that need no nesting count, as neither occurs inside
    /// itself. The lock is not taken again inside a `leaf`.
    enum class Section { leaf, outer };

    /// Holds the lock for its lifetime, unless a borrower wants it. It costs two stores and a load.
    template <Section Kind>
    class Attempt {
    public:
        [[gnu::always_inline]] explicit Attempt(BiasedLock& lock) noexcept : lock_(lock) {
            lock_.mark(Kind).store(true, std::memory_order_relaxed);
            std::atomic_signal_fence(std::memory_order_seq_cst);
        }
        [[gnu::always_inline]] ~Attempt() {
            lock_.mark(Kind).store(false, std::memory_order_release);
        }
        Attempt(const Attempt&) = delete;
        Attempt& operator=(const Attempt&) = delete;

        [[gnu::always_inline]] explicit operator bool() const noexcept {
            return !lock_.wanted_.load(std::memory_order_acquire);
        }

    private:
        BiasedLock& lock_;
    };

    void lock() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (wanted_.load(std::memory_order_acquire)) [[unlikely]]
            wait_for_borrower();
    }

    void unlock() noexcept {
        depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }

    /// Makes every `Attempt` fail from now on, for a user that locks by other means.
    void retire() noexcept { wanted_ = true; }

    // For the borrower.

    /// Takes the lock for the other thread. Fails if the owner is still waiting for its turn, or
    /// stays inside for long.
    bool try_borrow() noexcept;
    void give_back() noexcept;
    bool owner_waits() const noexcept { return owner_waits_.load(std::memory_order_relaxed); }

private:
    std::atomic<bool>& mark(Section section) noexcept {
        return marks_[static_cast<std::size_t>(section)];
    }

    [[gnu::cold]] void wait_for_borrower() noexcept;

    std::atomic<unsigned> depth_ = 0;
    std::array<std::atomic<bool>, 2> marks_{};
    std::atomic<bool> wanted_ = false;
    std::atomic<bool> owner_waits_ = false;
    bool registered_ = false; ///< for `membarrier`; only the borrower uses it
    std::mutex mutex_;        ///< guards the waits on `changed_`
    std::condition_variable changed_;
};

} // namespace weft::ucs
