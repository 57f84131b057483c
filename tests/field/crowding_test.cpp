// More processes than CPUs.

#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <sched.h>

using namespace weft::test;

TEST_CASE(
    "Two processes on one CPU take turns by themselves, on a transport that can't count them") {
    constexpr int round_trips = 500;
    const int cpu = ::sched_getcpu();
    const auto run = [&](const SideChannel& other, bool begins) {
        cpu_set_t one{};
        CPU_SET(cpu, &one);
        expect(::sched_setaffinity(0, sizeof one, &one) == 0, "a CPU");
        const Rank rank(other, over_tcp());
        std::size_t polls = 0;
        char byte = 0;
        for (int i = 0; i < 2 * round_trips; ++i) {
            const Operation step = (i % 2 == 0) == begins ? send(rank.endpoint, {&byte, 1}, 1)
                                                          : receive(rank.worker, {&byte, 1}, 1);
            for (; !step.done(); ++polls)
                ucp_worker_progress(rank.worker);
            expect_ok(step.status());
        }
        rank.barrier();
        return polls;
    };
    Child pair([&](const SideChannel& test) {
        Child second([&](const SideChannel& first) { run(first, false); });
        test.tell(std::to_string(run(second, true) / round_trips));
    });
    // A time slice has room for many thousands.
    CHECK(std::stoul(pair.hear()) < 1500);
}
