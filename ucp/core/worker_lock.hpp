#pragma once

#include "ucs/biased_lock.hpp"

namespace weft::ucp {

/// Keeps a worker's threads apart. It is biased to the owner if there is one at a time, and is
/// otherwise a mutex. Both are re-entrant, because callbacks call back in.
class WorkerLock {
public:
    WorkerLock(bool several_owners, bool progress_thread) noexcept
        : is_mutex_(several_owners || (progress_thread && !ucs::BiasedLock::is_supported())) {
        if (is_mutex_)
            biased_.retire();
    }

    bool is_mutex() const noexcept { return is_mutex_; }

    /// For an `Attempt`, which fails if this is a mutex.
    ucs::BiasedLock& biased() noexcept { return biased_; }

    void lock() noexcept { is_mutex_ ? mutex_.lock() : biased_.lock(); }
    void unlock() noexcept { is_mutex_ ? mutex_.unlock() : biased_.unlock(); }

    // For the progress thread and the inspector, as in `ucs::BiasedLock`.

    bool try_borrow() noexcept {
        if (is_mutex_) {
            mutex_.lock();
            return true;
        }
        return try_borrow_at_once();
    }

    /// The same, but it never waits long for a mutex either. A biased lock needs
    /// `ucs::BiasedLock::is_supported`.
    bool try_borrow_at_once() noexcept {
        // Where the lock is biased, the mutex keeps its borrowers apart.
        if (!mutex_.try_lock())
            return false;
        if (is_mutex_ || biased_.try_borrow())
            return true;
        mutex_.unlock();
        return false;
    }

    void give_back() noexcept {
        if (!is_mutex_)
            biased_.give_back();
        mutex_.unlock();
    }

    /// Whether the borrower may stay to poll. A mutex doesn't tell if anybody waits for it.
    bool may_keep() const noexcept { return !is_mutex_ && !biased_.owner_waits(); }

private:
    bool is_mutex_;
    ucs::BiasedLock biased_;
    std::recursive_mutex mutex_;
};

} // namespace weft::ucp
