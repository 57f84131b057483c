#include "ucs/config/table.hpp"
#include "ucs/error.hpp"
#include "ucs/log.hpp"
#include "ucs/log_output.hpp"

#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace weft::ucs::log {
namespace {

struct Settings {
    Level level;
    std::string file;
};

const config::Table<Settings>& table() {
    using enum Level;
    static const config::Table<Settings> instance{
        "Logging",
        "",
        {
            config::choice("LOG_LEVEL", &Settings::level, "warn",
                           "The most detailed messages to print. `data` traces each transfer.",
                           {{"fatal", fatal},
                            {"error", error},
                            {"warn", warn},
                            {"warning", warn},
                            {"diag", diag},
                            {"info", info},
                            {"debug", debug},
                            {"trace", trace},
                            {"req", req},
                            {"data", data},
                            {"async", data},
                            {"func", data},
                            {"poll", data}}),
            config::text("LOG_FILE", &Settings::file, "stderr",
                         "Where messages go: stderr, stdout, or a file to append to. In a file's "
                         "name, %h stands for the host and %p for the process id."),
        }};
    return instance;
}

std::string short_host_name() {
    utsname system{};
    ::uname(&system);
    const std::string name = system.nodename;
    return name.substr(0, name.find('.'));
}

std::string fill_in(std::string_view pattern) {
    std::string path;
    while (!pattern.empty()) {
        const bool host = pattern.starts_with("%h");
        if (host || pattern.starts_with("%p")) {
            path += host ? short_host_name() : std::to_string(::getpid());
            pattern.remove_prefix(2);
        } else {
            path += pattern.front();
            pattern.remove_prefix(1);
        }
    }
    return path;
}

} // namespace

void configure(const config::Source& source) {
    const Settings settings = table().read(source);
    // A setuid program must not write to a file of its caller's choice.
    const std::string path = ::getauxval(AT_SECURE) != 0 ? "stderr" : fill_in(settings.file);
    if (const int error = output::open(path))
        throw Error(UCS_ERR_INVALID_PARAM,
                    "{}: cannot open {}: {}; expected stderr, stdout or a file that can be written",
                    source.find("LOG_FILE")->cite(), ucs::quoted(path), errno_text(error));
    threshold.store(settings.level, std::memory_order_relaxed);
}

const config::TableBase& settings_table() {
    return table();
}

} // namespace weft::ucs::log
