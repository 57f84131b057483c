#include "tools/perftest/roles.hpp"

#include "tools/perftest/drill.hpp"

namespace weft::perftest {

namespace {

/// Operations may be in flight after an error, so then these are never destroyed.
struct Equipment {
    std::optional<Session> session;
    std::optional<Drill> drill;
};

Drill::Timing run_on_both(Equipment& own, std::uint64_t count) {
    own.session->control.tell({{"count", count}});
    return own.drill->run(count);
}

/// Warms up, and gives the iterations of the run that counts.
std::uint64_t prepare(Equipment& own, const Programme& programme) {
    if (programme.warm_up.value_or(0) != 0)
        run_on_both(own, *programme.warm_up);
    if (programme.iterations && programme.warm_up)
        return *programme.iterations;
    // The first run connects, and says nothing of the pace.
    run_on_both(own, 1);
    for (std::uint64_t count = 1;; count *= 2)
        if (const double seconds = run_on_both(own, count).seconds;
            seconds >= programme.seconds / 10)
            return programme.iterations.value_or(
                static_cast<std::uint64_t>(static_cast<double>(count) * programme.seconds /
                                           seconds) +
                1);
}

Json microseconds_at(const std::vector<float>& sorted, double fraction) {
    if (sorted.empty())
        return {};
    const auto rank =
        static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(sorted.size())));
    return sorted[std::max<std::size_t>(rank, 1) - 1] * 1e6;
}

Json measure(Equipment& own, const Programme& programme, Test test, std::size_t size) {
    Session& session = *own.session;
    session.control.tell(
        {{"test", test.name()}, {"size", size}, {"library_memory", programme.library_memory}});
    const Drill& drill = own.drill.emplace(session, test, size, true, programme.library_memory);
    const std::uint64_t count = prepare(own, programme);
    Drill::Timing timing = run_on_both(own, count);
    std::ranges::sort(timing.latencies);
    const double step_time = timing.seconds / static_cast<double>(count);
    const double rate = drill.operations_per_step() / step_time;
    return {{"test", test.name()},
            {"bytes", size},
            {"iterations", count},
            {"mean_us", step_time / drill.legs_per_step() * 1e6},
            {"p50_us", microseconds_at(timing.latencies, 0.5)},
            {"p99_us", microseconds_at(timing.latencies, 0.99)},
            {"p999_us", microseconds_at(timing.latencies, 0.999)},
            {"mb_per_s", rate * static_cast<double>(size) / 1e6},
            {"msgs_per_s", rate},
            {"transports", session.transports()}};
}

template <class Play>
int play_role(const Control& control, bool silent, Play&& play) {
    static Equipment* own = nullptr;
    try {
        play(*(own = new Equipment));
        own->drill.reset();
        own->session->close();
        delete std::exchange(own, nullptr);
        return 0;
    } catch (const std::exception& error) {
        if (!silent)
            print_error(error.what());
        control.tell_error(error.what());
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

int lead(const Control& control, const Programme& programme, const std::string& devices,
         Table table) {
    const int status = play_role(control, false, [&](Equipment& own) {
        control.tell(programme.job.to_json());
        own.session.emplace(control, programme.job, devices);
        for (const auto& [test, size] : programme.rows)
            table.print(measure(own, programme, test, size));
        control.tell(Json::object());
    });
    table.end();
    return status;
}

int follow(const Control& control, const std::string& devices, bool silent) {
    return play_role(control, silent, [&](Equipment& own) {
        Session& session = own.session.emplace(control, Job::from(control.hear()), devices);
        for (Json order = session.hear(); !order.empty(); order = session.hear()) {
            if (order.contains("count") && own.drill)
                own.drill->run(order["count"]);
            else
                own.drill.emplace(session, Test::named(order.at("test")), order.at("size"), false,
                                  order.at("library_memory"));
        }
    });
}

} // namespace weft::perftest
