#pragma once

#include "ucs/biased_lock.hpp"

#include <cstdint>

namespace weft::ucp {

/// Keeps a worker's threads apart, at the least cost that they allow. It is re-entrant, because
/// callbacks call back in.
class WorkerLock {
public:
    enum class Kind : std::uint8_t {
        none,   ///< one thread at a time uses the worker
        biased, ///< ... and a progress thread borrows it
        mutex,  ///< any threads do
    };

    static Kind kind_for(bool several_owners, bool progress_thread) noexcept {
        if (several_owners)
            return Kind::mutex;
        if (!progress_thread)
            return Kind::none;
        return ucs::BiasedLock::is_supported() ? Kind::biased : Kind::mutex;
    }

    explicit WorkerLock(Kind kind) noexcept : kind_(kind) {}

    Kind kind() const noexcept { return kind_; }

    void lock() noexcept {
        if (kind_ != Kind::none) [[unlikely]]
            kind_ == Kind::biased ? biased_.lock() : mutex_.lock();
    }

    void unlock() noexcept {
        if (kind_ != Kind::none) [[unlikely]]
            kind_ == Kind::biased ? biased_.unlock() : mutex_.unlock();
    }

    /// Has the lock for its lifetime, if taking that needs no call.
    class Attempt {
    public:
        [[gnu::always_inline]] explicit Attempt(WorkerLock& lock) noexcept {
            if (lock.kind_ == Kind::none) [[likely]]
                return;
            if (lock.kind_ == Kind::biased && lock.biased_.try_lock())
                held_ = &lock.biased_;
            else
                succeeded_ = false;
        }
        [[gnu::always_inline]] ~Attempt() {
            if (held_ != nullptr) [[unlikely]]
                held_->unlock();
        }
        Attempt(const Attempt&) = delete;
        Attempt& operator=(const Attempt&) = delete;

        explicit operator bool() const noexcept { return succeeded_; }

    private:
        ucs::BiasedLock* held_ = nullptr;
        bool succeeded_ = true;
    };

    // For the progress thread, as in `ucs::BiasedLock`.

    bool try_borrow() noexcept {
        if (kind_ == Kind::biased)
            return biased_.try_borrow();
        mutex_.lock();
        return true;
    }

    void give_back() noexcept { kind_ == Kind::biased ? biased_.give_back() : mutex_.unlock(); }

    /// Whether the borrower may stay to poll. A mutex doesn't tell if anybody waits for it.
    bool may_keep() const noexcept { return kind_ == Kind::biased && !biased_.owner_waits(); }

private:
    Kind kind_;
    ucs::BiasedLock biased_;
    std::recursive_mutex mutex_;
};

} // namespace weft::ucp
