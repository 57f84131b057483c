// weft_perftest: measures latency, bandwidth, message rate, exchanges and collectives.

#include "tools/perftest/library_collectives.hpp"
#include "tools/perftest/processes.hpp"
#include "tools/perftest/roles.hpp"

#include <CLI/CLI.hpp>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>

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
    std::vector<std::string> memory{"host"};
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
                   "The CPUs of this process, or one for each process on this host")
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
                       "Of a pair: all, or some of tag, tag_sync, am, stream, put, get, add, fadd, "
                       "swap and cswap, each with _lat or _bw. Of any number of processes: group, "
                       "or some of exchange, alltoall, allreduce, bcast and barrier"))
        ->delimiter(',')
        ->allow_extra_args(false)
        ->capture_default_str();
    to_measure(app.add_option("-P,--processes", job.processes,
                              "For the tests of a group. A server runs half of them"))
        ->check(CLI::Range(2U, most_processes))
        ->capture_default_str();
    to_measure(
        app.add_flag("--by-messages", job.by_messages,
                     "Run collectives by textbook algorithms on tagged messages, as on UCX"));
    to_measure(app.add_option("-m,--memory", options.memory,
                              "host, cuda or cuda-managed; or the sender's and the receiver's"))
        ->delimiter(',')
        ->expected(1, 2)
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

std::vector<Test> tests_named(const std::string& name) {
    const std::string word = CLI::detail::to_lower(name);
    return word == "all"     ? Test::of_pair()
           : word == "group" ? Test::of_group()
                             : std::vector{Test::named(name)};
}

/// Pairs each test with the sizes that it supports. A test that supports none of them is an error.
void plan_rows(Options& options) {
    Job& job = options.plan.job;
    job.datatype = datatype_named(options.datatype);
    job.source_memory = memory_type_named(options.memory.front());
    job.target_memory = memory_type_named(options.memory.back());
    job.validate();
    const std::vector<std::size_t> sizes = parse_sizes(options.sizes, options.between);
    for (const std::string& name : options.tests) {
        auto& rows = options.plan.rows;
        const std::size_t before = rows.size();
        for (const Test& test : tests_named(name)) {
            if (!test.is_of_group() && job.processes != 2)
                throw std::runtime_error(test.name() + " is a test of two processes; leave out -P");
            if (test.is_of_group() && (job.datatype != Datatype::contig || job.both_ways))
                throw std::runtime_error(test.name() + " takes neither -D nor --both-ways");
            for (const std::size_t size :
                 test.operation == Operation::barrier ? std::vector<std::size_t>{0} : sizes)
                if (test.takes(size))
                    rows.emplace_back(test, size);
        }
        if (rows.size() == before)
            throw std::runtime_error(name +
                                     " takes none of these sizes; an atomic has 4 or 8 bytes, "
                                     "an allreduce a multiple of 4, and a stream at least 1");
    }
}

/// The leader has a socket to each process.
void allow_more_descriptors() noexcept {
    if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        ::setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/// With a server, the first half of the ranks are on this host.
int run_leader(const Options& options) {
    const unsigned all = options.plan.job.processes;
    const unsigned local = options.host.empty() ? all : all - all / 2;
    Processes processes(local, options.cpus);
    std::vector<Control> followers;
    while (followers.size() + 1 < local) {
        std::array<int, 2> ends{};
        if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
            throw std::runtime_error(std::string("can't make a socket: ") + std::strerror(errno) +
                                     "; raise `ulimit -n`, or lower -P");
        followers.emplace_back(ucs::Fd(ends[0]));
        const Control leader{ucs::Fd(ends[1])};
        processes.start([&] {
            followers.clear();
            return follow(leader, options.devices, true);
        });
    }
    if (local != all)
        std::ranges::move(Control::connect(options.host, options.port, all - local),
                          std::back_inserter(followers));
    const int status = lead(followers, local, options.plan, options.devices, Table(options.format));
    if (status == 0)
        processes.join();
    return status;
}

int run_server(const Options& options) {
    std::vector<Control> controls = Control::accept_client(options.bind, options.port);
    Processes processes(static_cast<unsigned>(controls.size()), options.cpus);
    while (controls.size() > 1) {
        const Control leader = std::move(controls[1]);
        controls.erase(controls.begin() + 1);
        processes.start([&] {
            controls.clear();
            return follow(leader, options.devices, true);
        });
    }
    const int status = follow(controls.front(), options.devices, false);
    if (status == 0)
        processes.join();
    return status;
}

int run(int argc, char** argv) {
    Options options;
    CLI::App app(
        "Measures latency, bandwidth, message rate, exchanges and collectives, among processes on "
        "this host or between a server and its client.",
        "weft_perftest");
    declare(app, options);
    app.set_version_flag("--version", std::string("weft_perftest " WEFT_VERSION ", on ") +
                                          (LibraryCollectives::exist() ? "Weft, as UCP " : "UCX ") +
                                          ucp_get_version_string());
    try {
        app.parse(argc, argv);
        if (app.count("--size") == 0)
            options.sizes = app.count("--test") != 0 ? "8" : "8,1K,64K,1M";
        if (app.count("--processes") != 0 && app.count("--test") == 0)
            options.tests = {"group"};
        plan_rows(options);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : exit_usage;
    } catch (const std::runtime_error& error) {
        print_error(error.what());
        return exit_usage;
    }
    allow_more_descriptors();
    const bool serves = options.serves || app.count("--port") + app.count("--bind") != 0;
    return serves && options.host.empty() ? run_server(options) : run_leader(options);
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
