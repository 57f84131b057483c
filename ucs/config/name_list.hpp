#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ucs::config {

/// Names to use (`sm,self`) or to avoid (`^tcp`). `all` is the list that avoids nothing.
struct NameList {
    bool negated = true;
    std::vector<std::string> names; ///< shell globs, in lower case

    static std::optional<NameList> parse(std::string_view text);

    bool is_all() const { return negated && names.empty(); }

    /// Whether the list allows a name, ignoring case. A device stands for its ports: `mlx5_0`
    /// matches `mlx5_0:1`.
    bool allows(std::string_view name) const;

    std::string to_string() const;

    bool operator==(const NameList&) const = default;
};

} // namespace weft::ucs::config
