#pragma once

#include "tools/info/report.hpp"

#include <sys/types.h>

namespace weft::info {

/// Asks a running process what its workers are doing. Throws `ucs::Error`.
Json process(pid_t pid);

void print_process(const Json& process);

} // namespace weft::info
