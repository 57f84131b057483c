#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace weft::run {

/// Warnings, one line each, about user settings that are kept although they work against Weft.
using Warnings = std::vector<std::string>;

/// A program and its arguments.
using Command = std::vector<std::string>;

/// Empty when the variable is not set.
inline std::string get_variable(const std::string& name) {
    const char* value = std::getenv(name.c_str());
    return value ? value : "";
}

inline void set_variable(const std::string& name, const std::string& value) {
    if (setenv(name.c_str(), value.c_str(), 1) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot set " + name);
}

/// The non-empty items of a list.
inline std::vector<std::string> split(std::string_view list, std::string_view separators) {
    std::vector<std::string> items;
    for (size_t begin = 0; begin < list.size();) {
        const size_t end = std::min(list.find_first_of(separators, begin), list.size());
        if (end > begin)
            items.emplace_back(list.substr(begin, end - begin));
        begin = end + 1;
    }
    return items;
}

/// Adds the items that a list lacks. `NAME` and `NAME=value` count as the same item.
inline std::string extended(std::string list, const std::vector<std::string>& items,
                            const std::string& separator) {
    const auto name_of = [](const std::string& item) { return item.substr(0, item.find('=')); };
    const std::vector<std::string> present = split(list, separator);
    for (const std::string& item : items)
        if (std::ranges::find(present, name_of(item), name_of) == present.end())
            list.append(list.empty() ? "" : separator).append(item);
    return list;
}

} // namespace weft::run
