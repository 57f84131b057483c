#pragma once

#include "tools/info/report.hpp"

#include <span>

namespace weft::info {

/// Adds up the summaries of files that WEFT_PROFILE wrote. Throws `ucs::Error`.
Json profile(std::span<const std::string> paths);

} // namespace weft::info
