#include "tools/perftest/roles.hpp"

#include "tools/perftest/group_benchmark.hpp"
#include "tools/perftest/pair_benchmark.hpp"

namespace weft::perftest {

namespace {

/// What one process holds. After an error it is never destroyed, since operations may be in flight.
struct Resources {
    void begin(Test test, std::size_t size, bool library_memory) {
        benchmark.reset();
        if (test.is_of_group())
            benchmark = std::make_unique<GroupBenchmark>(*session, test, size);
        else
            benchmark = std::make_unique<PairBenchmark>(*session, test, size, library_memory);
    }

    std::optional<Session> session;
    std::unique_ptr<Benchmark> benchmark;
};

Place place_of(unsigned rank, unsigned local, unsigned processes) {
    if (rank >= processes || local > processes)
        throw std::runtime_error("the client's ranks are out of range");
    return rank < local ? Place{rank, rank, local} : Place{rank, rank - local, processes - local};
}

Benchmark::Timing run_on_all(Resources& own, std::uint64_t count) {
    own.session->tell({{"count", count}});
    return own.benchmark->run(count);
}

/// Warms up, and returns the number of iterations for the measured run.
std::uint64_t prepare(Resources& own, const Plan& plan) {
    if (plan.warm_up.value_or(0) != 0)
        run_on_all(own, *plan.warm_up);
    if (plan.iterations && plan.warm_up)
        return *plan.iterations;
    // The first run includes connecting, so its time is not used.
    run_on_all(own, 1);
    for (std::uint64_t count = 1;; count *= 2)
        if (const double seconds = run_on_all(own, count).seconds; seconds >= plan.seconds / 10)
            return plan.iterations.value_or(
                static_cast<std::uint64_t>(static_cast<double>(count) * plan.seconds / seconds) +
                1);
}

Json microseconds_at(const std::vector<float>& sorted, double fraction) {
    if (sorted.empty())
        return {};
    const auto rank =
        static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(sorted.size())));
    return sorted[std::max<std::size_t>(rank, 1) - 1] * 1e6;
}

Json measure(Resources& own, const Plan& plan, Test test, std::size_t size) {
    Session& session = *own.session;
    session.tell({{"test", test.name()}, {"size", size}, {"library_memory", plan.library_memory}});
    own.begin(test, size, plan.library_memory);
    const Benchmark& benchmark = *own.benchmark;
    const std::uint64_t count = prepare(own, plan);
    Benchmark::Timing timing = run_on_all(own, count);
    std::ranges::sort(timing.latencies);
    const double step_time = timing.seconds / static_cast<double>(count);
    const double rate = benchmark.operations_per_step() / step_time;
    Json row{{"test", test.name()},
             {"bytes", size},
             {"iterations", count},
             {"mean_us", step_time / benchmark.legs_per_step() * 1e6},
             {"p50_us", microseconds_at(timing.latencies, 0.5)},
             {"p99_us", microseconds_at(timing.latencies, 0.99)},
             {"p999_us", microseconds_at(timing.latencies, 0.999)},
             {"mb_per_s", rate * static_cast<double>(size) / 1e6},
             {"msgs_per_s", rate},
             {"transports", session.transports()}};
    if (std::ranges::any_of(plan.rows, [](const auto& each) { return each.first.is_of_group(); }))
        row.update({{"processes", plan.job.processes}, {"algorithm", benchmark.algorithm()}});
    return row;
}

template <class Role>
int run_role(std::span<const Control> controls, bool silent, Role&& role) {
    static Resources* own = nullptr;
    try {
        role(*(own = new Resources));
        own->benchmark.reset();
        own->session->close();
        delete std::exchange(own, nullptr);
        return 0;
    } catch (const std::exception& error) {
        if (!silent)
            print_error(error.what());
        for (const Control& control : controls)
            control.send_error(error.what());
        return 1;
    }
}

} // namespace

void print_error(const std::string& what) {
    std::string text = what;
    std::ranges::replace_if(
        text, [](unsigned char byte) { return std::iscntrl(byte) != 0; }, '?');
    std::fprintf(stderr, "weft_perftest: %s\n", text.c_str());
}

int lead(std::span<const Control> followers, unsigned local, const Plan& plan,
         const std::string& devices, Table table) {
    const int status = run_role(followers, false, [&](Resources& own) {
        for (unsigned rank = 1; const Control& follower : followers)
            follower.send({{"job", plan.job.to_json()}, {"rank", rank++}, {"local", local}});
        own.session.emplace(followers, plan.job, place_of(0, local, plan.job.processes), devices);
        for (const auto& [test, size] : plan.rows)
            table.print(measure(own, plan, test, size));
        own.session->tell(Json::object());
    });
    table.end();
    return status;
}

int follow(const Control& control, const std::string& devices, bool silent) {
    const std::span leader(&control, 1);
    return run_role(leader, silent, [&](Resources& own) {
        const Json first = control.receive();
        const Job job = Job::from(first.at("job"));
        Session& session = own.session.emplace(
            leader, job, place_of(first.at("rank"), first.at("local"), job.processes), devices);
        for (Json order = session.receive(); !order.empty(); order = session.receive()) {
            if (order.contains("count") && own.benchmark)
                own.benchmark->run(order["count"]);
            else
                own.begin(Test::named(order.at("test")), order.at("size"),
                          order.at("library_memory"));
        }
    });
}

} // namespace weft::perftest
