#pragma once

#include "ucs/fd.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>

namespace weft::uct {

/// Whole pages of this process.
struct Pages {
    std::uintptr_t begin;
    std::uintptr_t end;

    static Pages around(std::span<const std::byte> bytes) noexcept;

    /// The whole of the mappings that these pages lie in. Nothing if that can't be told.
    std::optional<Pages> whole_mappings() const noexcept;

    std::size_t size() const noexcept { return end - begin; }
};

/// Whether this host's GPU driver lets a GPU use ordinary memory, which it refuses to do for a
/// mapping that userfaultfd watches. That is the HMM of NVIDIA's open kernel module. `root` is put
/// before /proc and /sys. Throws `std::bad_alloc`.
bool gpu_needs_unwatched_memory(const std::string& root = "");

/// Hears from the kernel, through userfaultfd, when watched pages are unmapped, moved or discarded.
/// It patches nothing, and takes no page fault.
///
/// It watches whole mappings only. Watching a part would split the mapping in the kernel, and the
/// program's `mremap` of the whole would then fail.
///
/// The thread that changes a mapping waits until the monitor's thread has read the event. So that
/// thread never allocates, and lives as long as the process, and so does the monitor.
class UnmapMonitor {
public:
    using Log = std::array<Pages, 256>;

    UnmapMonitor() noexcept;
    ~UnmapMonitor() = delete;

    /// Whether one would work. It starts no thread.
    static bool is_available() noexcept;

    /// The `errno` for which it doesn't work, or zero.
    int problem() const noexcept { return problem_; }

    /// Watches the mappings of these pages, which must be resident, and gives their extent. Nothing
    /// if a change to the pages could go unseen: what is shared or comes from a file can be
    /// replaced by other processes, or by `shmdt`.
    std::optional<Pages> watch(Pages pages) const noexcept;
    void unwatch(Pages mappings) const noexcept;

    /// Whether a watched page still is, and every change so far is in the log. An event comes only
    /// after the change, and by then another thread may have mapped something else there.
    bool vouches_for(std::uintptr_t page) const noexcept;

    /// Empties the log into `room`. If that has overflowed, it names all memory.
    std::span<const Pages> take_changes(Log& room) noexcept;

private:
    static int open(ucs::Fd& fd) noexcept;
    void run() noexcept;

    ucs::Fd fd_;
    int problem_ = 0;
    std::atomic<bool> running_ = false;
    std::mutex mutex_; ///< held from before an event is read until it is in the log
    Log log_{};
    std::size_t logged_ = 0;
};

} // namespace weft::uct
