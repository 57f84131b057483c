#include "ucs/config/name_list.hpp"

#include "ucs/config/text.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace weft::ucs::config {
namespace {

/// Removes and returns the list's first item. A comma in brackets, as in `mlx5_[0,2]`, is part of a
/// glob.
std::string_view take_item(std::string_view& text) {
    std::size_t end = 0;
    for (bool in_brackets = false; end < text.size(); ++end) {
        const char c = text[end];
        if (!in_brackets && (c == ',' || c == ';' || c == ' ' || c == '\t'))
            break;
        in_brackets = c == '[' || (in_brackets && c != ']');
    }
    const std::string_view item = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    return unquoted(item);
}

bool is_glob(std::string_view name) {
    return name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-+.:/@*?[]!^,") ==
               name.npos &&
           !name.starts_with('^') && std::ranges::count(name, '[') == std::ranges::count(name, ']');
}

} // namespace

std::optional<NameList> NameList::parse(std::string_view text) {
    NameList list{take_prefix(text, "^"), {}};
    for (text = unquoted(text); !text.empty();) {
        std::string_view item = take_item(text);
        // `^ib,^cuda` is clear, but `sm,^tcp` could mean two things.
        if (take_prefix(item, "^") && !list.negated)
            return std::nullopt;
        take_prefix(item, "\\"); // UCX's mark for a name that is not an alias
        std::string name = lower_case(item);
        if (!is_glob(name))
            return std::nullopt;
        if (!name.empty())
            list.names.push_back(std::move(name));
    }
    if (list.names.empty())
        return std::nullopt;
    if (std::ranges::count(list.names, "all") > 0)
        return NameList{!list.negated, {}};
    return list;
}

bool NameList::allows(std::string_view name) const {
    const std::string port(name);
    const std::string device = port.substr(0, port.find(':'));
    return negated != std::ranges::any_of(names, [&](const std::string& glob) {
               return ::fnmatch(glob.c_str(), port.c_str(), FNM_CASEFOLD) == 0 ||
                      ::fnmatch(glob.c_str(), device.c_str(), FNM_CASEFOLD) == 0;
           });
}

std::string NameList::to_string() const {
    if (names.empty())
        return negated ? "all" : "^all";
    std::string text = negated ? "^" : "";
    for (const std::string& name : names)
        text.append(name).push_back(',');
    text.pop_back();
    return text;
}

} // namespace weft::ucs::config
