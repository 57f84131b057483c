// weft_info: what Weft would use on this host, and why.

#include "tools/info/process.hpp"
#include "tools/info/profile.hpp"
#include "tools/info/report.hpp"
#include "ucp/config/settings.hpp"
#include "ucs/error.hpp"

#include <CLI/CLI.hpp>

#include <cstdio>

namespace weft::info {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

struct Wanted {
    bool version = false;
    bool devices = false;
    bool settings = false;
    bool help_text = false;
    bool endpoints = false;
    bool check = false;
    bool json = false;
    std::vector<std::string> profiles;
    pid_t pid = 0;

    bool needs_settings() const { return devices || settings || endpoints || check; }
};

void print_json(const Wanted& wanted, const ucs::config::Source& source, const Json& checked) {
    Json all = Json::object();
    if (wanted.version)
        all["version"] = version();
    if (wanted.devices) {
        all["host"] = host();
        all["transports"] = transports(source);
        all["providers"] = providers();
        all["memory_types"] = memory_types();
    }
    if (wanted.settings)
        all["settings"] = settings(source);
    if (wanted.endpoints)
        all["endpoints"] = endpoints(source);
    if (wanted.check)
        all["check"] = checked;
    if (!wanted.profiles.empty())
        all["profile"] = profile(wanted.profiles);
    if (wanted.pid != 0)
        all["process"] = process(wanted.pid);
    std::puts(all.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

void print_text(const Wanted& wanted, const ucs::config::Source& source, const Json& checked) {
    const char* gap = "";
    const auto section = [&](bool shown) {
        if (shown)
            std::fputs(std::exchange(gap, "\n"), stdout);
        return shown;
    };
    if (section(wanted.version))
        print_version(version());
    if (section(wanted.devices))
        print_devices(host(), memory_types(), transports(source), providers());
    if (section(wanted.settings))
        ucs::config::print(ucp::all_settings(), source, stdout, wanted.help_text, false);
    if (section(wanted.endpoints))
        print_endpoints(endpoints(source));
    if (section(wanted.check))
        print_check(checked);
    if (section(!wanted.profiles.empty()))
        print_profile(profile(wanted.profiles));
    if (section(wanted.pid != 0))
        print_process(process(wanted.pid));
}

int run(int argc, char** argv) {
    Wanted wanted;
    CLI::App app("Shows what Weft would use on this host with the current settings, and why.",
                 "weft_info");
    app.footer("Without a selection it shows -v, -d and -e; with --json, -c as well.");
    app.add_flag("-v,--version", wanted.version, "Version and build");
    app.add_flag("-d,--devices", wanted.devices,
                 "Devices and transports, and why any can't be used");
    app.add_flag("-c,--config", wanted.settings, "Settings, as lines for a weft.conf");
    app.add_flag("-f,--full", wanted.help_text, "Settings with their help");
    app.add_flag("-e,--endpoints", wanted.endpoints,
                 "The lanes and size thresholds that an endpoint would get");
    app.add_flag("--check", wanted.check,
                 "Try each transport between two processes, and say what to change");
    app.add_option("-p,--profile", wanted.profiles, "Add up the files that WEFT_PROFILE wrote")
        ->type_name("FILE");
    app.add_option("--pid", wanted.pid,
                   "What a running process waits for: its receives, messages and peers")
        ->type_name("PID")
        ->check(CLI::Range(1, std::numeric_limits<pid_t>::max()).description(""));
    app.add_flag("--json", wanted.json, "Print one JSON object");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : exit_usage;
    }
    wanted.settings = wanted.settings || wanted.help_text;
    if (!wanted.version && !wanted.needs_settings() && wanted.profiles.empty() && wanted.pid == 0) {
        wanted.version = wanted.devices = wanted.endpoints = true;
        wanted.settings = wanted.json;
    }

    const ucs::config::Source source =
        wanted.needs_settings() ? ucp::load_settings() : ucs::config::Source();
    const Json checked = wanted.check ? check(source) : Json();
    (wanted.json ? print_json : print_text)(wanted, source, checked);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
        throw ucs::Error(UCS_ERR_IO_ERROR, "can't write the output: {}", ucs::errno_text(errno));
    return wanted.check && !checked["passed"] ? exit_failure : 0;
}

} // namespace
} // namespace weft::info

int main(int argc, char** argv) {
    try {
        return weft::info::run(argc, argv);
    } catch (const std::exception& error) {
        std::fflush(stdout);
        std::fprintf(stderr, "weft_info: %s\n", weft::ucs::printable(error.what()).c_str());
        return weft::info::exit_failure;
    }
}
