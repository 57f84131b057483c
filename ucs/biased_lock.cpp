#include "ucs/biased_lock.hpp"

#include "ucs/seccomp.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace weft::ucs {

namespace {

// An owner that leaves the lock tells nobody, so the borrower looks again after this long.
constexpr std::chrono::microseconds borrower_nap{50};
constexpr int borrower_naps = 20;

long membarrier(int command) noexcept {
    return ::syscall(SYS_membarrier, command, 0, 0);
}

} // namespace

bool BiasedLock::is_supported() noexcept {
    const long commands = is_fatal_call(SYS_membarrier) ? 0 : membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

void BiasedLock::wait_for_borrower() noexcept {
    // A nested call already has the lock, and the borrower is waiting for the outer one.
    if (depth_.load(std::memory_order_relaxed) != 1 || mark(Section::outer))
        return;
    std::unique_lock lock(mutex_);
    depth_.store(0, std::memory_order_release);
    owner_waits_ = true;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !wanted_; });
    owner_waits_ = false;
    depth_.store(1, std::memory_order_relaxed);
}

bool BiasedLock::try_borrow() noexcept {
    // Registering takes milliseconds in a process that has threads, so the owner never does it.
    if (!std::exchange(registered_, true))
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    std::unique_lock lock(mutex_);
    if (owner_waits_)
        return false;
    wanted_ = true;
    const auto is_free = [this] {
        return depth_ == 0 && !mark(Section::outer) && !mark(Section::leaf);
    };
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
        for (int naps = 0; naps < borrower_naps; ++naps)
            if (changed_.wait_for(lock, borrower_nap, is_free))
                return true;
    lock.unlock();
    give_back();
    return false;
}

void BiasedLock::give_back() noexcept {
    {
        const std::lock_guard lock(mutex_);
        wanted_ = false;
    }
    changed_.notify_all();
}

} // namespace weft::ucs
