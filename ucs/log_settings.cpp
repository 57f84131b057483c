#include "ucs/config/table.hpp"
#include "ucs/error.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/slow_path.hpp"

#include <sys/auxv.h>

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
            config::path("LOG_FILE", &Settings::file, "stderr",
                         "Where messages go: stderr, stdout, or a file to append to. In a file's "
                         "name, %h stands for the host and %p for the process id."),
        }};
    return instance;
}

} // namespace

void configure(const config::Source& source) {
    const Settings settings = table().read(source);
    // A setuid program must not write to a file of its caller's choice.
    const std::string path =
        ::getauxval(AT_SECURE) != 0 ? "stderr" : fill_in_process(settings.file);
    if (const int error = redirect(path)) {
        const config::Entry& entry = *source.find_trusted("LOG_FILE");
        const std::string problem = ucs::format(
            "{}: cannot open {}: {}; expected stderr, stdout or a file that can be written",
            entry.cite(), ucs::quoted(path), errno_text(error));
        // The user can't edit the site's file, so a bad value there must not fail the job.
        if (entry.author != config::Author::site)
            throw Error(UCS_ERR_INVALID_PARAM, "{}", problem);
        warn_once(problem);
    }
    threshold.store(settings.level, std::memory_order_relaxed);
    set_slow_path_reason(SlowPathReason::trace, settings.level == Level::data);
}

const config::TableBase& settings_table() {
    return table();
}

} // namespace weft::ucs::log
