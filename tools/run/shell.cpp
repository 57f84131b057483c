#include "tools/run/shell.hpp"

#include "tools/run/environment.hpp"

#include <unistd.h>

#include <stdexcept>

namespace weft::run {
namespace {

std::string quote_for_sh(std::string_view text) {
    std::string quoted = "'";
    for (const char c : text)
        quoted += c == '\'' ? "'\\''" : std::string(1, c);
    return quoted + '\'';
}

/// csh expands `!` even within quotes.
std::string quote_for_csh(std::string_view text) {
    std::string quoted = "'";
    for (const char c : text)
        quoted +=
            c == '\'' || c == '!' || c == '\\' ? std::string("'\\") + c + '\'' : std::string(1, c);
    return quoted + '\'';
}

std::string quote_for_tcl(std::string_view text) {
    std::string quoted = "\"";
    for (const char c : text)
        quoted.append(std::string_view("\"$[\\]{}").find(c) != text.npos ? "\\" : "") += c;
    return quoted + '"';
}

/// Other modules may edit these lists too, so a module must add and remove only its own entries.
bool is_shared_list(const std::string& name) {
    return name == "PATH" || name == "LD_PRELOAD" || name == "ASAN_OPTIONS";
}

std::string module_command(const std::string& name, const std::string& before,
                           const std::string& after) {
    const auto command = [&](const char* verb, const std::string& value) {
        return verb + (' ' + name) + ' ' + quote_for_tcl(value) + '\n';
    };
    if (is_shared_list(name)) {
        if (before.empty())
            return command("append-path", after);
        if (after.starts_with(before + ':'))
            return command("append-path", after.substr(before.size() + 1));
        if (after.ends_with(':' + before))
            return command("prepend-path", after.substr(0, after.size() - before.size() - 1));
    }
    return command("setenv", after);
}

} // namespace

Syntax parse_syntax(const std::string& name) {
    static const std::map<std::string, Syntax> known{{"sh", Syntax::sh},
                                                     {"bash", Syntax::sh},
                                                     {"ksh", Syntax::sh},
                                                     {"zsh", Syntax::sh},
                                                     {"csh", Syntax::csh},
                                                     {"tcsh", Syntax::csh},
                                                     {"modulefile", Syntax::modulefile}};
    const auto found = known.find(name);
    if (found == known.end())
        throw std::runtime_error("--env does not know '" + name +
                                 "'; give sh, bash, ksh, zsh, csh, tcsh or modulefile");
    return found->second;
}

Environment current_environment() {
    Environment variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::string name(text.substr(0, text.find('=')));
        variables.emplace(name, get_variable(name));
    }
    return variables;
}

std::string describe_changes(const Environment& before, const Environment& after, Syntax syntax) {
    std::string text;
    for (const auto& [name, value] : after) {
        const auto old = before.find(name);
        if (old != before.end() && old->second == value)
            continue;
        if (syntax != Syntax::sh && value.find('\n') != std::string::npos)
            throw std::runtime_error(name + " holds a line break, which only --env=sh can pass on; "
                                            "remove the line break");
        // The semicolons are for `eval`, which may join the lines.
        if (syntax == Syntax::sh)
            text.append("export ").append(name).append("=").append(quote_for_sh(value)) += ";\n";
        else if (syntax == Syntax::csh)
            text.append("setenv ").append(name).append(" ").append(quote_for_csh(value)) += ";\n";
        else
            text += module_command(name, old != before.end() ? old->second : "", value);
    }
    return text;
}

} // namespace weft::run
