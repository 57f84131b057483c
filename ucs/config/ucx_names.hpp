#pragma once

#include <string>
#include <string_view>
#include <vector>

/// The names that a job script written for UCX may set. All come without `UCX_`.
namespace weft::ucs::config {

bool is_ucx_name(std::string_view name);

/// The names that `name` could be a misspelling of.
std::vector<std::string> ucx_names_near(std::string_view name);

} // namespace weft::ucs::config
