// weft_run: executes a command with Weft preloaded in place of UCX.

#include "tools/run/clients.hpp"
#include "tools/run/forwarding.hpp"
#include "tools/run/libraries.hpp"
#include "tools/run/shell.hpp"
#include "tools/run/ucx_tools.hpp"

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

constexpr const char* usage = "Usage: weft_run [OPTIONS] [--] COMMAND [ARGUMENT...]\n"
                              "       weft_run [OPTIONS] --env[=SYNTAX]\n";
constexpr const char* footer = R"help(It works outside the launcher and inside it:
  weft_run mpirun -n 4 ./app
  mpirun -n 4 weft_run ./app
After this line, plain mpirun and srun use Weft:
  eval "$(weft_run --env)"

Weft's libraries are added to LD_PRELOAD, and variables that are not set yet select the
UCX layer of Open MPI, its OpenSHMEM, MPICH and Intel MPI. Outside the launcher, all of
that and every WEFT_* and UCX_* variable goes to other hosts too.
WEFT_PROTO_INFO=y shows what carried the traffic.

The exit status is the command's, or 125 if weft_run itself fails, 126 if the command
cannot be run, and 127 if it is not found.)help";

struct HelpFormatter : CLI::Formatter {
    std::string make_usage(const CLI::App*, std::string) const override { return usage; }
};

/// One write, so that the lines of several ranks don't mix.
void say(const std::string& text) {
    std::fputs(("weft_run: " + text + "\n").c_str(), stderr);
}

void print(const std::string& text) {
    if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) == EOF)
        throw std::system_error(errno, std::generic_category(), "cannot write to stdout");
}

/// What a command and a shell both need.
Warnings select_weft(Command& command, bool all_traffic) {
    Warnings warnings;
    preload_libraries(find_library_folder(), command, warnings);
    configure_open_mpi(command, warnings);
    configure_mpich(command, all_traffic, warnings);
    configure_intel_mpi(command, warnings);
    return warnings;
}

void print_environment(Syntax syntax, bool all_traffic) {
    const Environment before = current_environment();
    Command none;
    Warnings warnings = select_weft(none, all_traffic);
    forward_from_shell(warnings);
    shadow_ucx_tools(find_library_folder());
    print(describe_changes(before, current_environment(), syntax));
    std::ranges::for_each(warnings, say);
}

/// Returns only on failure.
int become(Command command) {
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

int run_on_weft(Command command, bool all_traffic) {
    if (const auto own = counterpart_of(command.front())) {
        say(command.front() + " needs UCX's internals, and cannot run on Weft; use " + *own);
        return exit_cannot_run;
    }
    Warnings warnings = select_weft(command, all_traffic);
    forward_to_other_hosts(command, warnings);
    if (!is_later_rank())
        std::ranges::for_each(warnings, say);
    return become(std::move(command));
}

/// This executable was started through a link that has the name of one of UCX's tools.
int run_on_ucx(Command command, const std::string& counterpart) {
    const std::string name = std::filesystem::path(command.front()).filename();
    const std::optional<std::string> tool = find_ucx_tool(name);
    say(name + (tool ? " runs on UCX, not on Weft" : " is not installed") + "; for Weft, use " +
        counterpart);
    if (!tool)
        return exit_not_found;
    remove_preloaded_libraries(find_library_folder());
    command.front() = *tool;
    return become(std::move(command));
}

int run(int argc, char** argv) {
    if (const auto counterpart = counterpart_of(argc > 0 ? argv[0] : ""))
        return run_on_ucx({argv, argv + argc}, *counterpart);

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
    std::string syntax;
    const CLI::Option* env =
        app.add_flag("--env{sh}", syntax, "Print the settings for a shell and exit; or --env=csh");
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
        if (!command.empty() || *env)
            throw std::runtime_error(*env ? "give --libdir or --env, not both"
                                          : "--libdir takes no command");
        print(find_library_folder().native() + '\n');
        return 0;
    }
    if (*env) {
        if (!command.empty())
            throw std::runtime_error("--env takes no command; to name a shell, write --env=csh");
        print_environment(parse_syntax(syntax), all_traffic);
        return 0;
    }
    if (command.empty())
        throw std::runtime_error("no command given; try weft_run mpirun -n 2 ./app, or --help");
    return run_on_weft({command.begin(), command.end()}, all_traffic);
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
