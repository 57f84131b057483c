#pragma once

#include <string>
#include <string_view>

/// Text as people type it. ASCII rules throughout, whatever locale the host has set.
namespace weft::ucs::config {

/// Without surrounding blanks and line ends.
std::string_view trimmed(std::string_view text);

/// Trimmed, and without quotes around the whole that a script left in.
std::string_view unquoted(std::string_view text);

/// Removes and returns what precedes the first `separator`, or everything if there is none.
std::string_view take_until(std::string_view& text, char separator);

/// Removes `prefix`, in any case, if the text starts with it.
bool take_prefix(std::string_view& text, std::string_view prefix);

bool equal_ignoring_case(std::string_view a, std::string_view b);
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

} // namespace weft::ucs::config
