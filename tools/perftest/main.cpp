// weft_perftest: measures latency, bandwidth and message rate between two processes.

#include "tools/perftest/roles.hpp"

#include <CLI/CLI.hpp>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace weft::perftest {
namespace {

constexpr int exit_usage = 2;

struct Options {
    Plan plan;
    std::vector<std::string> tests{"tag_lat", "tag_bw"};
    std::string sizes;
    bool between = false;
    std::string datatype = "contig";
    std::string host;
    bool serves = false;
    std::string bind;
    int port = 13337;
    std::vector<int> cpus;
    std::string devices;
    Table::Format format = Table::Format::text;
};

void declare(CLI::App& app, Options& options) {
    Plan& plan = options.plan;
    Job& job = plan.job;
    const CLI::Range iterations(std::uint64_t{1}, std::uint64_t{1} << 40);
    CLI::Option* host = app.add_option("host", options.host, "Be the client of the server there");
    CLI::Option* server =
        app.add_flag("--server", options.serves, "Serve one client")->excludes(host);
    app.add_option("-p,--port", options.port,
                   "The server's port. Without a host, it implies --server")
        ->check(CLI::Range(1, 65535))
        ->capture_default_str();
    app.add_option("--bind", options.bind, "The server's address; by default all")->excludes(host);
    app.add_option("-c,--cpu", options.cpus,
                   "The CPUs of this process, or one each of a local pair")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(0, CPU_SETSIZE - 1));
    app.add_option("-d,--devices", options.devices, "This side's WEFT_NET_DEVICES");

    const auto to_measure = [&](CLI::Option* option) {
        return option->group("What to measure, which a server is told by its client")
            ->excludes(server);
    };
    to_measure(
        app.add_option("-t,--test", options.tests,
                       "all, or some of tag, tag_sync, am, stream, put, get, add, fadd, swap "
                       "and cswap, each with _lat or _bw"))
        ->delimiter(',')
        ->allow_extra_args(false)
        ->capture_default_str();
    to_measure(app.add_option("-s,--size", options.sizes,
                              "Sizes, and ranges that double: 8,1K:4M. By default 8 with -t"));
    to_measure(app.add_flag("--between", options.between, "Add the sizes halfway to a range"));
    to_measure(app.add_option("-n,--iterations", plan.iterations, "By default, to fill --time"))
        ->check(iterations);
    to_measure(app.add_option("-w,--warm-up", plan.warm_up, "Iterations that don't count"))
        ->check(CLI::Range(std::uint64_t{0}, std::uint64_t{1} << 40));
    to_measure(app.add_option("--time", plan.seconds, "Seconds for each row"))
        ->check(CLI::Range(1e-6, 86400.0))
        ->capture_default_str();
    to_measure(app.add_option("-O,--window", job.window, "Operations in flight, for _bw"))
        ->check(CLI::Range(std::size_t{1}, largest_window))
        ->capture_default_str();
    to_measure(
        app.add_option("-D,--datatype", options.datatype, "contig, iov, strided or generic"));
    to_measure(app.add_option("--block", job.block, "Bytes between the gaps of the last three"))
        ->transform(CLI::AsSizeValue(false))
        ->check(CLI::Range(std::size_t{1}, largest_size))
        ->capture_default_str();
    to_measure(app.add_option("-x,--transports", job.transports, "WEFT_TLS, for both sides"));
    to_measure(app.add_flag("--both-ways", job.both_ways, "Both sides send at once"));
    to_measure(app.add_flag("--check", job.check, "Check all data, which is timed too"));
    to_measure(app.add_flag("-e,--error-handling", job.guarded, "Use UCP_ERR_HANDLING_MODE_PEER"));
    to_measure(app.add_flag_callback(
        "--heap", [&] { plan.library_memory = false; },
        "One-sided operations go to malloc's memory, not the library's"));
    CLI::Option* csv = to_measure(app.add_flag_callback(
        "-v,--csv", [&] { options.format = Table::Format::csv; }, "Print CSV"));
    to_measure(app.add_flag_callback(
                   "--json", [&] { options.format = Table::Format::json; }, "Print JSON"))
        ->excludes(csv);
}

/// Pairs each test with the sizes that it supports. A test that supports none of them is an error.
void plan_rows(Options& options) {
    options.plan.job.datatype = datatype_named(options.datatype);
    const std::vector<std::size_t> sizes = parse_sizes(options.sizes, options.between);
    for (const std::string& name : options.tests) {
        const bool is_all = CLI::detail::to_lower(name) == "all";
        auto& rows = options.plan.rows;
        const std::size_t before = rows.size();
        for (const Test& test : is_all ? Test::all() : std::vector{Test::named(name)})
            for (const std::size_t size : sizes)
                if (test.takes(size))
                    rows.emplace_back(test, size);
        if (rows.size() == before)
            throw std::runtime_error(name +
                                     " takes none of these sizes; an atomic has 4 or 8 bytes, "
                                     "and a stream at least 1");
    }
}

void pin_to(std::span<const int> cpus) {
    cpu_set_t set{};
    for (const int cpu : cpus)
        CPU_SET(cpu, &set);
    if (!cpus.empty() && ::sched_setaffinity(0, sizeof set, &set) != 0)
        throw std::runtime_error("this process may not use CPU " + CLI::detail::join(cpus) +
                                 "; check -c");
}

/// The two CPUs to bind to: those given, and then the first others that this process may use.
std::array<int, 2> cpus_of_pair(std::vector<int> cpus) {
    if (cpus.size() > 2)
        throw std::runtime_error("a pair on this host has two processes; give -c at most two CPUs");
    cpu_set_t allowed{};
    ::sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu)
        if (CPU_ISSET(cpu, &allowed) && (cpus.empty() || cpus[0] != cpu))
            cpus.push_back(cpu);
    if (cpus.empty())
        throw std::runtime_error("this host's CPUs can't be listed; name two with -c");
    return {cpus.front(), cpus.back()};
}

int run_pair(const Options& options) {
    const std::array<int, 2> cpus = cpus_of_pair(options.cpus);
    std::array<int, 2> ends{};
    pin_to(std::span(cpus).last(1));
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t child = ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 ? ::fork() : -1;
    if (child < 0)
        throw std::runtime_error(std::string("can't start a second process: ") +
                                 std::strerror(errno));
    ::close(ends[child == 0 ? 0 : 1]);
    const Control control(ucs::Fd{ends[child == 0 ? 1 : 0]});
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        return follow(control, options.devices, true);
    }
    pin_to(std::span(cpus).first(1));
    int status = lead(control, options.plan, options.devices, Table(options.format));
    if (status == 0 && ::waitpid(child, &status, 0) == child && status != 0)
        throw std::runtime_error("the second process has failed at its end");
    return status;
}

int run(int argc, char** argv) {
    Options options;
    CLI::App app(
        "Measures latency, bandwidth and message rate between two processes: a pair on this "
        "host, or a server and its client.",
        "weft_perftest");
    declare(app, options);
    try {
        app.parse(argc, argv);
        if (app.count("--size") == 0)
            options.sizes = app.count("--test") != 0 ? "8" : "8,1K,64K,1M";
        plan_rows(options);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : exit_usage;
    } catch (const std::runtime_error& error) {
        print_error(error.what());
        return exit_usage;
    }
    if (options.host.empty() && !options.serves && app.count("--port") + app.count("--bind") == 0)
        return run_pair(options);
    pin_to(options.cpus);
    if (options.host.empty())
        return follow(Control::accept_client(options.bind, options.port), options.devices, false);
    return lead(Control::connect(options.host, options.port), options.plan, options.devices,
                Table(options.format));
}

} // namespace
} // namespace weft::perftest

int main(int argc, char** argv) {
    try {
        return weft::perftest::run(argc, argv);
    } catch (const std::exception& error) {
        weft::perftest::print_error(error.what());
        return 1;
    }
}
