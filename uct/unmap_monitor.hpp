#pragma once

#include "ucs/fd.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>

namespace weft::uct {

/// Whole pages of this process.
struct Pages {
    std::uintptr_t begin;
    std::uintptr_t end;

    static Pages around(std::span<const std::byte> bytes) noexcept;

    std::size_t size() const noexcept { return end - begin; }
};

/// Hears from the kernel, through userfaultfd, when watched pages are unmapped, moved or discarded.
/// It patches nothing, and takes no page fault.
///
/// The thread that changes a mapping waits until the monitor's thread has read the event. So that
/// thread never allocates, and lives as long as the process, and so does the monitor.
class UnmapMonitor {
public:
    using Log = std::array<Pages, 256>;

    UnmapMonitor() noexcept;
    ~UnmapMonitor() = delete;

    /// The `errno` for which it doesn't work, or zero.
    int problem() const noexcept { return problem_; }

    /// The pages must be resident. False if a change to them could go unseen: what is shared or
    /// comes from a file can be replaced by other processes, or by `shmdt`.
    bool watch(Pages pages) const noexcept;
    void unwatch(Pages pages) const noexcept;

    /// Whether a watched page still is, and every change so far is in the log. An event comes only
    /// after the change, and by then another thread may have mapped something else there.
    bool vouches_for(std::uintptr_t page) const noexcept;

    /// Empties the log into `room`. If that has overflowed, it names all memory.
    std::span<const Pages> take_changes(Log& room) noexcept;

private:
    int open() noexcept;
    void run() noexcept;

    ucs::Fd fd_;
    int problem_ = 0;
    std::atomic<bool> running_ = false;
    std::mutex mutex_; ///< held from before an event is read until it is in the log
    Log log_{};
    std::size_t logged_ = 0;
};

} // namespace weft::uct
