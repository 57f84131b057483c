#include "tools/perftest/roles.hpp"

#include "tools/perftest/benchmark.hpp"

namespace weft::perftest {

namespace {

/// What one side holds. After an error it is never destroyed, since operations may be in flight.
struct Resources {
    std::optional<Session> session;
    std::optional<Benchmark> benchmark;
};

Benchmark::Timing run_on_both(Resources& own, std::uint64_t count) {
    own.session->control.send({{"count", count}});
    return own.benchmark->run(count);
}

/// Warms up, and returns the number of iterations for the measured run.
std::uint64_t prepare(Resources& own, const Plan& plan) {
    if (plan.warm_up.value_or(0) != 0)
        run_on_both(own, *plan.warm_up);
    if (plan.iterations && plan.warm_up)
        return *plan.iterations;
    // The first run includes connecting, so its time is not used.
    run_on_both(own, 1);
    for (std::uint64_t count = 1;; count *= 2)
        if (const double seconds = run_on_both(own, count).seconds; seconds >= plan.seconds / 10)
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
    session.control.send(
        {{"test", test.name()}, {"size", size}, {"library_memory", plan.library_memory}});
    const Benchmark& benchmark =
        own.benchmark.emplace(session, test, size, true, plan.library_memory);
    const std::uint64_t count = prepare(own, plan);
    Benchmark::Timing timing = run_on_both(own, count);
    std::ranges::sort(timing.latencies);
    const double step_time = timing.seconds / static_cast<double>(count);
    const double rate = benchmark.operations_per_step() / step_time;
    return {{"test", test.name()},
            {"bytes", size},
            {"iterations", count},
            {"mean_us", step_time / benchmark.legs_per_step() * 1e6},
            {"p50_us", microseconds_at(timing.latencies, 0.5)},
            {"p99_us", microseconds_at(timing.latencies, 0.99)},
            {"p999_us", microseconds_at(timing.latencies, 0.999)},
            {"mb_per_s", rate * static_cast<double>(size) / 1e6},
            {"msgs_per_s", rate},
            {"transports", session.transports()}};
}

template <class Role>
int run_role(const Control& control, bool silent, Role&& role) {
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

int lead(const Control& control, const Plan& plan, const std::string& devices, Table table) {
    const int status = run_role(control, false, [&](Resources& own) {
        control.send(plan.job.to_json());
        own.session.emplace(control, plan.job, devices);
        for (const auto& [test, size] : plan.rows)
            table.print(measure(own, plan, test, size));
        control.send(Json::object());
    });
    table.end();
    return status;
}

int follow(const Control& control, const std::string& devices, bool silent) {
    return run_role(control, silent, [&](Resources& own) {
        Session& session = own.session.emplace(control, Job::from(control.receive()), devices);
        for (Json order = session.receive(); !order.empty(); order = session.receive()) {
            if (order.contains("count") && own.benchmark)
                own.benchmark->run(order["count"]);
            else
                own.benchmark.emplace(session, Test::named(order.at("test")), order.at("size"),
                                      false, order.at("library_memory"));
        }
    });
}

} // namespace weft::perftest
