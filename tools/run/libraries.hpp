#pragma once

#include "tools/run/environment.hpp"

#include <filesystem>

namespace weft::run {

/// The folder with Weft's libraries, found from where this executable really is. Throws if one of
/// them is missing, since the dynamic loader would go on with the system's UCX.
std::filesystem::path find_library_folder();

/// Adds the libraries to `LD_PRELOAD`, behind what is there already: a sanitizer's runtime or a
/// profiler's wrappers must stay in front. Likewise wherever the command assigns that variable.
void preload_libraries(const std::filesystem::path& folder, Command& command, Warnings& warnings);

} // namespace weft::run
