#pragma once

#include "tools/run/environment.hpp"

#include <filesystem>

namespace weft::run {

/// Where this executable really is, behind any link.
std::filesystem::path own_executable();

/// A name for `folder` that `LD_PRELOAD` can hold: its own, or a link in the user's cache. That
/// is private, unlike /tmp, and on a cluster usually the same on every host.
std::filesystem::path preloadable_name(const std::filesystem::path& folder);

/// The folder with Weft's libraries, found from where this executable really is. Throws if one of
/// them is missing, since the dynamic loader would go on with the system's UCX.
std::filesystem::path find_library_folder();

/// Adds the libraries to `LD_PRELOAD`, behind what is there already: a sanitizer's runtime or a
/// profiler's wrappers must stay in front. Likewise wherever the command assigns that variable.
void preload_libraries(const std::filesystem::path& folder, Command& command, Warnings& warnings);

/// Takes the libraries out of `LD_PRELOAD`, and leaves the rest.
void remove_preloaded_libraries(const std::filesystem::path& folder);

} // namespace weft::run
