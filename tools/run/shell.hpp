#pragma once

#include <map>
#include <string>

namespace weft::run {

using Environment = std::map<std::string, std::string>;

enum class Syntax { sh, csh, modulefile };

/// Throws if the name is unknown.
Syntax parse_syntax(const std::string& name);

Environment current_environment();

/// The commands that turn `before` into `after`, which has lost no variable. Every value is quoted,
/// so that none of it is expanded or run. Throws if the syntax can't hold one of them.
std::string describe_changes(const Environment& before, const Environment& after, Syntax syntax);

} // namespace weft::run
