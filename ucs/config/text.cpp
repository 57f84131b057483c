#include "ucs/config/text.hpp"

#include <algorithm>

namespace weft::ucs::config {
namespace {

// The last two, a no-break space and a byte-order mark, come with text that was pasted or joined.
constexpr std::string_view blanks[] = {" ", "\t", "\r", "\n", "\f", "\u00a0", "\ufeff"};

char lower(char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

char upper(char c) {
    return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
}

} // namespace

std::string_view trimmed(std::string_view text) {
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view blank : blanks) {
            if (text.starts_with(blank))
                text.remove_prefix(blank.size());
            if (text.ends_with(blank))
                text.remove_suffix(blank.size());
        }
    }
    return text;
}

std::string_view unquoted(std::string_view text) {
    text = trimmed(text);
    // The first closing quote must be the end: `"sm","tcp"` is two quoted words.
    if ((text.starts_with('"') || text.starts_with('\'')) &&
        text.find(text.front(), 1) == text.size() - 1)
        return unquoted(text.substr(1, text.size() - 2));
    return text;
}

std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view head = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(head.size() + 1, text.size()));
    return head;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
    if (!equal_ignoring_case(text.substr(0, prefix.size()), prefix))
        return false;
    text.remove_prefix(prefix.size());
    return true;
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
    return std::ranges::equal(a, b, {}, lower, lower);
}

std::string lower_case(std::string_view text) {
    std::string out(text);
    std::ranges::transform(out, out.begin(), lower);
    return out;
}

std::string upper_case(std::string_view text) {
    std::string out(text);
    std::ranges::transform(out, out.begin(), upper);
    return out;
}

} // namespace weft::ucs::config
