#pragma once

#include <functional>
#include <thread>

namespace weft::ucs {

/// Starts a thread that takes none of the host program's signals. Throws `ucs::Error`.
std::thread start_thread(const char* name, std::function<void()> body);

/// Asks the scheduler to let this thread in at once when it wakes, though its CPU is busy. For a
/// thread that runs for microseconds at a time. It needs no privilege, and may have no effect.
void prefer_short_turns() noexcept;

} // namespace weft::ucs
