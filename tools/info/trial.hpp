#pragma once

#include "tools/info/report.hpp"

namespace weft::info {

/// Runs one side of a short exchange, over only the domain that has this label. `socket` leads to
/// the other side. Returns the times, and the way in which long messages were copied. Throws
/// `ucs::Error`.
Json run_trial(const ucs::config::Source& source, const std::string& label, int socket, bool leads);

} // namespace weft::info
