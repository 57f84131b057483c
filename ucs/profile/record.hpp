#pragma once

#include "ucs/mapping.hpp"
#include "ucs/profile/profile.hpp"

#include <array>
#include <span>

namespace weft::ucs::profile {

/// One run of a step. The fields are atomic because the file may be written while threads go on.
struct Event {
    std::atomic<const Step*> step;
    std::atomic<std::uint64_t> start; ///< nanoseconds on the steady clock
    std::atomic<std::uint64_t> duration;
    std::atomic<std::uint64_t> bytes;
    std::atomic<std::int32_t> thread;
};

/// All that a process has recorded: totals of everything, and the latest events.
struct Record {
    explicit Record(std::size_t capacity)
        : storage(capacity * sizeof(Event)),
          events(reinterpret_cast<Event*>(storage.base()), capacity) {}

    Mapping storage;
    std::span<Event> events; ///< a ring
    std::atomic<std::uint64_t> count{0};
    std::atomic<Step*> steps{nullptr};

    /// Messages, by the number of bits in their size.
    std::array<std::atomic<std::uint64_t>, 65> sizes{};
};

/// Set before recording is enabled, and never freed.
inline constinit std::atomic<Record*> current_record{nullptr};

/// Replaces a file's contents with a trace in Chrome's JSON format. Gives zero or an `errno`.
/// Throws `std::bad_alloc`.
int write_trace(const Record& record, int fd);

} // namespace weft::ucs::profile
