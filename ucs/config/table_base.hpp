#pragma once

#include "ucs/config/source.hpp"
#include "ucs/config/syntax.hpp"

#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ucs::config {

/// What a table declares about one setting. The views are of string literals.
struct Setting {
    std::string name;
    std::string_view default_value;
    std::string_view help;
    std::shared_ptr<const SyntaxBase> syntax;
    std::string_view parent;  ///< the setting that stands in while this one is unset, if any
    bool names_files = false; ///< so that the current folder's files can't set it
};

/// A setting and its current value, for display. Names come without `WEFT_`.
struct Description {
    std::string name;
    std::string value;
    std::string default_value;
    std::string help;
    std::string syntax;
    std::string parent;
    std::string origin; ///< `UCX_TLS`, or `UCX_TLS (./ucx.conf:3)`; empty for the default
};

/// A table without its type.
///
/// A setting takes its own value, else its parent's, else its default. Where `auto` is not a value
/// in its own right, it means the default.
class TableBase {
public:
    std::string_view title() const { return title_; }

    /// The settings, whose names include the table's prefix.
    std::span<const Setting> settings() const { return settings_; }

    /// Throws on a bad value.
    std::vector<Description> describe(const Source& source) const;
    void check(const Source& source) const { describe(source); }

protected:
    explicit TableBase(std::string_view title) : title_(title) {}
    ~TableBase() = default;

    void add(std::string_view prefix, Setting setting);

    /// The text of the setting's value, which its syntax accepts. Throws if the user's is bad.
    static std::string_view resolve(const Setting& setting, const Source& source);

private:
    std::string_view title_;
    std::vector<Setting> settings_;
};

using Tables = std::span<const TableBase* const>;

/// Prints `WEFT_NAME=value` lines that can be read back as a `weft.conf`. With
/// `comment_defaults`, settings that the user has not set are comments.
void print(Tables tables, const Source& source, std::FILE* out, bool with_help,
           bool comment_defaults, std::string_view prefix = "WEFT_");

} // namespace weft::ucs::config
