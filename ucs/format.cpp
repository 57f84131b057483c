#include "ucs/format_inline.hpp"

#include "ucs/format.hpp"

#include <cstdint>

namespace weft::ucs {
namespace {

void append_printable(std::string& out, char c) {
    const auto byte = static_cast<unsigned char>(c);
    switch (c) {
    case '\n': out += "\\n"; break;
    case '\r': out += "\\r"; break;
    case '\t': out += "\\t"; break;
    default:
        if (byte < 0x20 || byte == 0x7f)
            out += ucs::format("\\x{:02x}", byte);
        else
            out += c;
    }
}

} // namespace

std::string format_packed(fmt::string_view text, fmt::format_args args) {
    return fmt::vformat(text, args);
}

std::string format_size(std::size_t bytes) {
    if (bytes == SIZE_MAX)
        return "inf";
    constexpr std::string_view units[] = {"", "K", "M", "G", "T"};
    std::size_t unit = 0;
    for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < std::size(units); ++unit)
        bytes /= 1024;
    return ucs::format("{}{}", bytes, units[unit]);
}

std::string quoted(std::string_view text) {
    std::string out = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\')
            out += '\\';
        append_printable(out, c);
    }
    return out + '"';
}

std::string printable(std::string_view text) {
    std::string out;
    out.reserve(text.size());
    for (const char c : text)
        append_printable(out, c);
    return out;
}

std::string json_string(std::string_view text) {
    std::string result = "\"";
    for (const unsigned char letter : text)
        result += letter < ' ' || letter > '~' || letter == '"' || letter == '\\'
                      ? ucs::format("\\u{:04x}", letter)
                      : std::string(1, static_cast<char>(letter));
    return result + '"';
}

} // namespace weft::ucs
