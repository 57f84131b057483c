#include "ucs/config/file.hpp"
#include "ucs/config/table_base.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"

namespace weft::ucs::config {
namespace {

constexpr std::size_t comment_width = 80;

void append_comment(std::string& out, std::string_view text) {
    while (!text.empty()) {
        std::string_view paragraph = take_until(text, '\n');
        std::string line = "#";
        while (!paragraph.empty()) {
            const std::string_view word = take_until(paragraph, ' ');
            if (line.size() > 1 && line.size() + 1 + word.size() > comment_width) {
                out += line + '\n';
                line.resize(1);
            }
            line.append(" ").append(word);
        }
        out += line + '\n';
    }
}

void append_help(std::string& out, const Description& setting) {
    append_comment(out, setting.help);
    append_comment(out, "Accepts: " + setting.syntax);
    const std::string own = setting.default_value.empty() ? "empty" : setting.default_value;
    append_comment(out, setting.parent.empty()
                            ? "Default: " + own
                            : ucs::format("Default: WEFT_{} if set, else {}", setting.parent, own));
    if (!setting.origin.empty())
        append_comment(out, "Set by: " + printable(setting.origin));
}

} // namespace

void print(Tables tables, const Source& source, std::FILE* out, bool with_help,
           bool comment_defaults, std::string_view prefix) {
    std::string text;
    for (const TableBase* table : tables) {
        if (with_help)
            text += ucs::format("#\n# {}\n#\n\n", table->title());
        for (const Description& setting : table->describe(source)) {
            if (with_help)
                append_help(text, setting);
            text += ucs::format("{}{}{}={}\n{}",
                                comment_defaults && setting.origin.empty() ? "# " : "", prefix,
                                setting.name, spell_for_file(setting.value), with_help ? "\n" : "");
        }
    }
    std::fwrite(text.data(), 1, text.size(), out);
}

} // namespace weft::ucs::config
