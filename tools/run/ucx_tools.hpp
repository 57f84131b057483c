#pragma once

#include <filesystem>
#include <optional>
#include <string>

/// `ucx_info` and `ucx_perftest` use UCX's internals, so with Weft preloaded they die in the
/// loader. An installation has links to weft_run under those names, which run them without the
/// preload.
namespace weft::run {

/// The name of Weft's tool for the same job, if the program is one of the two.
std::optional<std::string> counterpart_of(const std::string& program);

/// Puts the links at the front of `PATH`. A build tree has none.
void shadow_ucx_tools(const std::filesystem::path& library_folder);

/// Searches `PATH`, past the links of this and any other installation of Weft.
std::optional<std::string> find_ucx_tool(const std::string& name);

} // namespace weft::run
