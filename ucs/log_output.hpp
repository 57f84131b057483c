#pragma once

#include <string>
#include <string_view>

/// Where log lines go. Writers take no lock, so a switch never closes a descriptor under them.
namespace weft::ucs::log::output {

/// Switches to `stderr`, `stdout` or the end of a file. Returns 0, or why it can't as an `errno`.
int open(const std::string& name);

/// Writes in one system call, so that the lines of ranks that share a file don't interleave.
void write(std::string_view line) noexcept;

} // namespace weft::ucs::log::output
