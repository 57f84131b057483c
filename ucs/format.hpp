#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace weft::ucs {

template <class... Args>
using FormatString = fmt::format_string<Args...>;

/// fmt 9 only converts it, which fmt 12 deprecates.
template <class Checked>
fmt::string_view text_of(const Checked& text) noexcept {
    if constexpr (requires { text.get(); })
        return text.get();
    else
        return text;
}

/// Out of line, so that callers don't compile fmt's implementation.
std::string format_packed(fmt::string_view text, fmt::format_args args);

/// Call it and `quoted` with their `ucs::`, or argument-dependent lookup finds the standard's.
template <class... Args>
std::string format(FormatString<Args...> text, Args&&... args) {
    return format_packed(text_of(text), fmt::make_format_args(args...));
}

/// A size as a setting would spell it: `100`, `8K`, `2M`, or `inf` for the largest value.
std::string format_size(std::size_t bytes);

/// A user's text in double quotes, with quotes and control characters escaped.
std::string quoted(std::string_view text);

/// The text as a JSON string, in ASCII. Each other byte becomes the character of that number.
std::string json_string(std::string_view text);

/// The text with its control characters escaped, so that it prints as one line.
std::string printable(std::string_view text);

} // namespace weft::ucs
