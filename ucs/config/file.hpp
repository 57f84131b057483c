#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

/// Reads settings files, with inih.
namespace weft::ucs::config {

/// A larger file is refused. All of UCX's settings with their help text take a fifth of this.
/// subprojects/packagefiles/inih sizes inih's line buffer to match.
inline constexpr std::size_t max_file_size = 1 << 20;

struct Assignment {
    std::string variable;
    std::string value;
    unsigned line;
};

/// Whether a malformed line, or text that is not UTF-8, gets an exception or a warning.
enum class BadLines : unsigned char { refuse, skip };

/// The file's `NAME=value` lines, less those in sections other than `[weft]` and `[ucx]`.
/// Throws if it can't be read.
std::vector<Assignment> read_file(const std::string& path, BadLines bad_lines);

/// The value as a file must spell it, which is in quotes if a part would pass for a comment.
std::string spell_for_file(std::string_view value);

} // namespace weft::ucs::config
