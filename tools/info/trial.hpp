#pragma once

#include "tools/info/report.hpp"

namespace weft::info {

/// Plays one side of a short exchange over the domain that has this label, and no other. `socket`
/// leads to the other side. Gives the times, and how long messages were copied. Throws
/// `ucs::Error`.
Json run_trial(const ucs::config::Source& source, const std::string& label, int socket, bool leads);

} // namespace weft::info
