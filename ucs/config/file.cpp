#include "ucs/config/file.hpp"

#include "ucs/config/text.hpp"
#include "ucs/error.hpp"
#include "ucs/log.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace weft::ucs::config {
namespace {

struct FileCloser {
    void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string read_bytes(const std::string& path) {
    const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "re"));
    std::string bytes;
    char block[4096];
    while (file && bytes.size() <= max_file_size && !std::feof(file.get()) &&
           !std::ferror(file.get()))
        bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
    if (!file || std::ferror(file.get()))
        throw Error(UCS_ERR_INVALID_PARAM, "{}: cannot read settings: {}", path, errno_text(errno));
    if (bytes.size() > max_file_size)
        throw Error(UCS_ERR_INVALID_PARAM, "{}: a settings file can be {} at most", path,
                    format_size(max_file_size));
    return bytes;
}

void append_utf8(std::string& out, char32_t code) {
    constexpr unsigned lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out += static_cast<char>(lead[more] | code >> (6 * more));
    while (more-- > 0)
        out += static_cast<char>(0x80 | (code >> (6 * more) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
    const auto unit = [&](std::size_t at) -> char32_t {
        return static_cast<unsigned char>(bytes[at + !big_endian]) << 8 |
               static_cast<unsigned char>(bytes[at + big_endian]);
    };
    std::string out;
    for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
        char32_t code = unit(at);
        if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size()) {
            at += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
        }
        append_utf8(out, code);
    }
    return out;
}

/// Settings start with ASCII, so a zero in the first two bytes marks UTF-16 as a BOM does.
std::string decode(std::string bytes) {
    if (bytes.size() < 2)
        return bytes;
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0')
        return from_utf16(bytes, true);
    if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0')
        return from_utf16(bytes, false);
    return bytes;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
    return line;
}

bool opens_comment(char c) {
    return c == '#' || c == ';';
}

/// A comment follows a blank, and not inside the quotes that a value starts with.
std::string_view without_comment(std::string_view value) {
    std::size_t at = value.find_first_not_of(" \t");
    if (at != value.npos && (value[at] == '"' || value[at] == '\''))
        at = value.find(value[at], at + 1);
    for (; at < value.size(); ++at)
        if (at > 0 && opens_comment(value[at]) && (value[at - 1] == ' ' || value[at - 1] == '\t'))
            return value.substr(0, at);
    return value;
}

bool is_variable(std::string_view text) {
    return !text.empty() && std::ranges::all_of(upper_case(text), [](char c) {
        return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
    });
}

} // namespace

std::vector<Assignment> read_file(const std::string& path, BadLines bad_lines) {
    const std::string content = decode(read_bytes(path));
    std::vector<Assignment> assignments;
    bool skipping = false;
    unsigned number = 0;
    for (std::string_view rest = content; !rest.empty();) {
        const std::string_view line = trimmed(take_line(rest));
        ++number;
        if (line.starts_with('[') && line.find(']') != line.npos) {
            const std::string section = lower_case(trimmed(line.substr(1, line.find(']') - 1)));
            skipping = section != "weft" && section != "ucx";
            continue;
        }
        if (skipping || line.empty() || opens_comment(line.front()))
            continue;

        const std::size_t separator = line.find_first_of("=:");
        std::string_view variable = trimmed(line.substr(0, separator));
        if (take_prefix(variable, "export ") || take_prefix(variable, "export\t"))
            variable = trimmed(variable);
        if (separator == line.npos || !is_variable(variable)) {
            const std::string problem =
                ucs::format("{}:{}: cannot read {}: expected NAME=value, [section] or # comment",
                            path, number, ucs::quoted(line.substr(0, 80)));
            if (bad_lines == BadLines::refuse)
                throw Error(UCS_ERR_INVALID_PARAM, "{}", problem);
            log::warn_once(problem);
            continue;
        }
        assignments.push_back({std::string(variable),
                               std::string(trimmed(without_comment(line.substr(separator + 1)))),
                               number});
    }
    return assignments;
}

std::string spell_for_file(std::string_view value) {
    if (without_comment(value) == value)
        return std::string(value);
    return ucs::format("{0}{1}{0}", value.find('"') == value.npos ? '"' : '\'', value);
}

} // namespace weft::ucs::config
