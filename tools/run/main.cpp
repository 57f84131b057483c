// weft_run: executes a command with Weft preloaded in place of UCX.

#include "tools/run/clients.hpp"
#include "tools/run/forwarding.hpp"
#include "tools/run/libraries.hpp"

#include <CLI/CLI.hpp>

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <span>

namespace weft::run {
namespace {

// The exit statuses of env(1) and the shells.
constexpr int exit_own_failure = 125;
constexpr int exit_cannot_run = 126;
constexpr int exit_not_found = 127;

constexpr const char* usage = "Usage: weft_run [OPTIONS] [--] COMMAND [ARGUMENT...]\n";
constexpr const char* footer = R"(It works outside the launcher and inside it:
  weft_run mpirun -n 4 ./app
  mpirun -n 4 weft_run ./app

Weft's libraries are added to LD_PRELOAD, and OMPI_MCA_* and MPIR_CVAR_* variables that
are not set yet select the UCX layer of Open MPI, its OpenSHMEM, and MPICH. Outside the
launcher, all of that and every WEFT_* and UCX_* variable goes to other hosts too.
WEFT_PROTO_INFO=y shows what carried the traffic.

The exit status is the command's, or 125 if weft_run itself fails, 126 if the command
cannot be run, and 127 if it is not found.)";

struct HelpFormatter : CLI::Formatter {
    std::string make_usage(const CLI::App*, std::string) const override { return usage; }
};

/// One write, so that the lines of several ranks don't mix.
void say(const std::string& text) {
    std::fputs(("weft_run: " + text + "\n").c_str(), stderr);
}

/// Returns only on failure.
int become(Command command, bool all_traffic) {
    Warnings warnings;
    preload_libraries(find_library_folder(), command, warnings);
    configure_open_mpi(command, warnings);
    configure_mpich(command, all_traffic, warnings);
    forward_to_other_hosts(command, warnings);
    if (!is_later_rank())
        std::for_each(warnings.begin(), warnings.end(), say);

    std::vector<char*> arguments;
    for (std::string& word : command)
        arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments.front(), arguments.data());
    const int error = errno;
    const std::string& name = command.front();
    const bool searched = error == ENOENT && name.find('/') == std::string::npos;
    say("cannot run '" + name + "': " + (searched ? "not found in PATH" : std::strerror(error)));
    return error == ENOENT ? exit_not_found : exit_cannot_run;
}

int run(int argc, char** argv) {
    // The parser sees only our own options: the command's must reach it untouched.
    int options_end = 1;
    while (options_end < argc && argv[options_end][0] == '-' &&
           std::strcmp(argv[options_end], "--") != 0)
        ++options_end;
    std::span<char* const> command(argv + options_end, argv + argc);
    if (!command.empty() && std::strcmp(command.front(), "--") == 0)
        command = command.subspan(1);

    CLI::App app("Runs a command with Weft in the place of UCX.", "weft_run");
    app.formatter(std::make_shared<HelpFormatter>());
    app.footer(footer);
    app.set_version_flag("--version", "weft_run " WEFT_VERSION, "Print the version and exit");
    bool print_libdir = false;
    app.add_flag("--libdir", print_libdir, "Print the folder of Weft's libraries and exit");
    bool all_traffic = false;
    app.add_flag("--all-traffic", all_traffic, "Make MPICH 5 use Weft within a host too");
    try {
        app.parse(options_end, argv);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        throw std::runtime_error(std::string(error.what()) + "; see weft_run --help");
    }

    if (print_libdir) {
        if (!command.empty())
            throw std::runtime_error("--libdir takes no command");
        if (std::puts(find_library_folder().c_str()) == EOF || std::fflush(stdout) == EOF)
            throw std::system_error(errno, std::generic_category(), "cannot write to stdout");
        return 0;
    }
    if (command.empty())
        throw std::runtime_error("no command given; try weft_run mpirun -n 2 ./app, or --help");
    return become({command.begin(), command.end()}, all_traffic);
}

} // namespace
} // namespace weft::run

int main(int argc, char** argv) {
    try {
        return weft::run::run(argc, argv);
    } catch (const std::exception& error) {
        weft::run::say(error.what());
        return weft::run::exit_own_failure;
    }
}
