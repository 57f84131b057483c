#pragma once

#include "ucs/config/table_base.hpp"

/// What to do about names that no table declares.
namespace weft::ucs::config {

enum class NameClass {
    known,   ///< a table declares or inherits it
    ignored, ///< it means something to UCX or to a site, and has nothing to tune here
    unknown,
};

/// `name` may be in any case, with or without `WEFT_` or `UCX_`.
NameClass classify(Tables tables, std::string_view name);

/// The real name that is fewest typos away, without `WEFT_`.
std::string nearest_name(Tables tables, std::string_view name);

/// Warns once per process about each unknown variable, unless WARN_UNUSED_ENV_VARS=n.
void warn_about_unknown(Tables tables, const Source& source);

/// Holds WARN_UNUSED_ENV_VARS.
const TableBase& general_table();

} // namespace weft::ucs::config
