#include "ucs/config/file.hpp"

#include "ucs/config/text.hpp"
#include "ucs/error.hpp"
#include "ucs/log.hpp"

#include <iconv.h>
#include <ini.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>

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

/// A null byte counts as invalid: UTF-16 is full of them, and inih would end a line at one.
bool is_utf8(std::string text) {
    std::string copy(text.size(), '\0');
    iconv_t converter = ::iconv_open("UTF-8", "UTF-8");
    if (reinterpret_cast<std::intptr_t>(converter) == -1)
        throw std::bad_alloc();
    char* from = text.data();
    char* to = copy.data();
    std::size_t unread = text.size();
    std::size_t room = copy.size();
    ::iconv(converter, &from, &unread, &to, &room);
    ::iconv_close(converter);
    return unread == 0 && text.find('\0') == text.npos;
}

/// The lines, trimmed, whether they end in LF, CRLF or CR.
std::vector<std::string_view> split_lines(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(line.size());
        text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
        lines.push_back(trimmed(line));
    }
    return lines;
}

/// A comment after a value starts with `#` or `;`, and follows a blank.
bool is_comment_at(std::string_view text, std::size_t at) {
    return at > 0 && at < text.size() && (text[at] == '#' || text[at] == ';') &&
           (text[at - 1] == ' ' || text[at - 1] == '\t');
}

/// No comment starts inside the quotes that a value opens with.
std::string_view without_comment(std::string_view value) {
    const bool is_quoted = value.starts_with('"') || value.starts_with('\'');
    for (std::size_t at = is_quoted ? value.find(value.front(), 1) : 0; at < value.size(); ++at)
        if (is_comment_at(value, at))
            return value.substr(0, at);
    return value;
}

bool is_variable(std::string_view text) {
    return !text.empty() && std::ranges::all_of(upper_case(text), [](char c) {
        return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
    });
}

/// By default inih splits lines at 200 bytes, cuts a quoted value at ` ;`, and does not show its
/// handler the lines that lack `=`. Debian's build takes the options that prevent this as
/// variables. The wrap's build has the same ones compiled in.
void set_inih_options() {
#ifdef WEFT_INIH_HAS_VARIABLES
    [[maybe_unused]] static const bool done = [] {
        ini_use_stack = false;
        ini_initial_alloc = ini_max_line = max_file_size + 3;
        ini_allow_inline_comments = false;
        ini_allow_no_value = true;
        return true;
    }();
#endif
}

/// One run of inih over a file's lines, which it borrows. They must be trimmed, or inih would take
/// an indented one as the continuation of a value. Problems are collected and not thrown, since no
/// exception may pass through inih.
class IniParser {
public:
    explicit IniParser(std::span<const std::string_view> lines) : lines_(lines) {
        set_inih_options();
        const int first_error = ::ini_parse_stream(read_line, this, on_line, this);
        if (first_error < 0 || out_of_memory_)
            throw std::bad_alloc();
        if (first_error > 0) // a section's name without its `]`
            bad_lines.push_back(static_cast<unsigned>(first_error));
    }

    std::vector<Assignment> assignments;
    std::vector<unsigned> bad_lines;

private:
    static char* read_line(char* buffer, int size, void* parser) noexcept {
        IniParser& self = *static_cast<IniParser*>(parser);
        if (self.line_number_ == self.lines_.size())
            return nullptr;
        const std::string_view line = self.lines_[self.line_number_++];
        assert(std::ssize(line) < size);
        buffer[line.copy(buffer, static_cast<std::size_t>(size) - 1)] = '\0';
        return buffer;
    }

    static int on_line(void* parser, const char* section, const char* name,
                       const char* value) noexcept {
        IniParser& self = *static_cast<IniParser*>(parser);
        try {
            self.add(lower_case(trimmed(section)), name, value);
        } catch (const std::bad_alloc&) {
            self.out_of_memory_ = true;
        }
        return 1;
    }

    void add(const std::string& section, std::string_view variable, const char* value) {
        if (!section.empty() && section != "weft" && section != "ucx")
            return;
        if (!take_prefix(variable, "export "))
            take_prefix(variable, "export\t");
        variable = trimmed(variable);
        if (value == nullptr || !is_variable(variable))
            return bad_lines.push_back(line_number_);
        assignments.push_back({std::string(variable), value_of(value), line_number_});
    }

    /// inih drops the blank that tells the comment in `A= #b` from the value in `A=#b`, so the
    /// line is asked for it.
    std::string value_of(std::string_view text) const {
        const std::string_view line = lines_[line_number_ - 1];
        if (is_comment_at(line, line.size() - text.size()))
            return {};
        return std::string(trimmed(without_comment(text)));
    }

    std::span<const std::string_view> lines_;
    unsigned line_number_ = 0;
    bool out_of_memory_ = false;
};

void report(const std::string& problem, BadLines bad_lines) {
    if (bad_lines == BadLines::refuse)
        throw Error(UCS_ERR_INVALID_PARAM, "{}", problem);
    log::warn_once(problem);
}

} // namespace

std::vector<Assignment> read_file(const std::string& path, BadLines bad_lines) {
    const std::string text = read_bytes(path);
    if (!is_utf8(text)) {
        report(path + ": cannot read settings: the file is not UTF-8; save it as UTF-8, or "
                      "convert it with iconv",
               bad_lines);
        return {};
    }
    const std::vector<std::string_view> lines = split_lines(text);
    IniParser parser(lines);
    for (const unsigned number : parser.bad_lines)
        report(ucs::format("{}:{}: cannot read {}: expected NAME=value, [section] or # comment",
                           path, number, ucs::quoted(lines[number - 1].substr(0, 80))),
               bad_lines);
    return std::move(parser.assignments);
}

std::string spell_for_file(std::string_view value) {
    if (without_comment(value) == value)
        return std::string(value);
    return ucs::format("{0}{1}{0}", value.find('"') == value.npos ? '"' : '\'', value);
}

} // namespace weft::ucs::config
