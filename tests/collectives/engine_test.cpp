// The engine on simulated hosts: results, bits, bounds and failures.

#include "tests/collectives/simulation.hpp"
#include "tests/collectives/trial.h"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"
#include "ucs/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

using namespace weft;
using namespace weft::test;
using coll::Rank;

namespace {

using Statuses = std::vector<ucs_status_t>;

/// Runs trials from a seed on, each rank at its own pace. A rank stops at its first error, and the
/// result has that.
Statuses run_trials(Simulation& ranks, std::uint64_t seed, unsigned count, std::size_t most_bytes) {
    std::vector<std::shared_ptr<Trial>> trials(ranks.size());
    std::vector<unsigned> done(ranks.size());
    Statuses statuses(ranks.size(), UCS_OK);
    ranks.run(
        [&](Rank rank) -> const weft_collective_t* {
            if (done[rank] == count || statuses[rank] != UCS_OK)
                return nullptr;
            trials[rank].reset(trial_new(seed + done[rank]++, ranks.size(), rank, most_bytes),
                               trial_free);
            return &trials[rank]->collective;
        },
        [&](Rank rank, ucs_status_t status) {
            statuses[rank] = status;
            if (const char* fault = status == UCS_OK ? trial_fault(trials[rank].get()) : nullptr)
                FAIL(fault);
        });
    return statuses;
}

bool all_are(const Statuses& statuses, ucs_status_t status) {
    return std::ranges::count(statuses, status) == std::ssize(statuses);
}

std::vector<weft_collective_t> barriers(Rank count) {
    return {count, {WEFT_BARRIER}};
}

/// This process's, less the one-page tokens of life.
std::size_t count_segments() {
    std::ifstream table("/proc/sysvipc/shm");
    std::size_t count = 0;
    for (std::string line; std::getline(table, line);) {
        std::string skipped;
        std::size_t size = 0;
        pid_t creator = 0;
        std::istringstream(line) >> skipped >> skipped >> skipped >> size >> creator;
        count += creator == ::getpid() && size > 4096 ? 1 : 0;
    }
    return count;
}

std::size_t messages_of_a_barrier(Simulation& ranks) {
    const std::size_t before = ranks.messages;
    REQUIRE(all_are(ranks.run(barriers(ranks.size())), UCS_OK));
    return ranks.messages - before;
}

/// Each rank's bytes after a sum of numbers that round, with some NaNs that differ.
std::set<std::string> distinct_sums(std::string_view hosts, std::size_t count,
                                    unsigned order_seed) {
    Simulation ranks(Simulation::engines_for(hosts), order_seed);
    std::mt19937_64 random(count);
    std::vector<std::vector<double>> data(ranks.size(), std::vector<double>(count));
    std::vector<std::vector<double>> results = data;
    std::vector<weft_collective_t> sums;
    for (Rank rank = 0; rank < ranks.size(); ++rank) {
        for (double& value : data[rank])
            value = random() % 8 == 0 ? std::bit_cast<double>(random() | 0x7ff8UL << 48)
                                      : std::ldexp(double(random()), -int(random() % 60));
        const bool in_place = (rank + order_seed) % 2 == 0;
        if (in_place)
            results[rank] = data[rank];
        sums.push_back({WEFT_ALLREDUCE, WEFT_TYPE_DOUBLE, WEFT_OP_SUM, 0,
                        in_place ? WEFT_IN_PLACE : data[rank].data(), results[rank].data(), count});
    }
    REQUIRE(all_are(ranks.run(sums), UCS_OK));
    std::set<std::string> distinct;
    for (const std::vector<double>& result : results)
        distinct.emplace(reinterpret_cast<const char*>(result.data()), count * sizeof(double));
    return distinct;
}

} // namespace

TEST_CASE("Random collectives agree with the reference on every layout") {
    const std::string hosts =
        GENERATE(as<std::string>(), "a", "aa", "aaa", "aaaaa", "aaaaaaaa", "aaaaaaaaaaaaaaaa", "--",
                 "---", "-----", "-------------", "aab", "aabb", "abab", "abcab", "aaabbbcc",
                 "a-ba-b-c", "abcabcabcabcabca", "aaaaaaaaaabbbbbbbbbbb");
    CAPTURE(hosts);
    const unsigned seed = std::hash<std::string>()(hosts) % 1000000 + Catch::rngSeed();
    Simulation ranks(Simulation::engines_for(hosts), seed);
    CHECK(all_are(run_trials(ranks, seed, 120, 2 * ucs::MiB), UCS_OK));
    ranks.eager_below = 8 * ucs::KiB;
    CHECK(all_are(run_trials(ranks, seed + 1000, 200, 16 * ucs::KiB), UCS_OK));
    CHECK(ranks.pending_requests() == 0);
}

TEST_CASE("They agree in a tree of three levels, and flat where ranks take turns") {
    Simulation ranks(Simulation::engines_for(std::string(70, 'a'), 32, GENERATE(false, true)), 1);
    CHECK(all_are(run_trials(ranks, 1, 40, 64 * ucs::KiB), UCS_OK));
}

TEST_CASE("A reduction between hosts takes data that is longer than its window") {
    CHECK(distinct_sums("aab", 9 * ucs::MiB / sizeof(double), 1).size() == 1);
    Simulation ranks(Simulation::engines_for("aab"), 1);
    std::vector<std::vector<std::int32_t>> data(3, std::vector<std::int32_t>(2'500'000));
    std::vector<weft_collective_t> sums;
    for (Rank rank = 0; rank < 3; ++rank) {
        std::iota(data[rank].begin(), data[rank].end(), rank);
        sums.push_back({WEFT_REDUCE, WEFT_TYPE_INT32, WEFT_OP_SUM, 1,
                        rank == 1 ? WEFT_IN_PLACE : data[rank].data(), data[rank].data(),
                        data[rank].size()});
    }
    REQUIRE(all_are(ranks.run(sums), UCS_OK));
    CHECK(std::ranges::equal(data[1], data[0], {}, {}, [](std::int32_t i) { return 3 * i + 3; }));
}

TEST_CASE("A root that runs far ahead overwrites nothing that is still to be read") {
    const std::size_t count = GENERATE(1, 100, 5000);
    Simulation ranks(Simulation::engines_for(GENERATE("aa", "aaa", "aaaaaaaaaaaa")), 1);
    std::vector<std::vector<unsigned>> data(ranks.size(), std::vector<unsigned>(count));
    std::vector<weft_collective_t> calls(ranks.size());
    std::vector<unsigned> turns(ranks.size());
    ranks.run(
        [&](Rank rank) {
            std::ranges::fill(data[rank], rank == 1 ? turns[rank] : ~0U);
            calls[rank] = {WEFT_BROADCAST, WEFT_TYPE_UINT32,  {},   1,
                           nullptr,        data[rank].data(), count};
            return turns[rank] < 150 ? &calls[rank] : nullptr;
        },
        [&](Rank rank, ucs_status_t status) {
            if (status != UCS_OK || data[rank].front() != turns[rank] ||
                data[rank].back() != turns[rank]++)
                FAIL("rank " << rank << " in turn " << turns[rank]);
        });
    CHECK(turns.back() == 150);
}

TEST_CASE("The root of a broadcast or a scatter only reads its data") {
    Simulation ranks(Simulation::engines_for(GENERATE("aa", "aaa", "-----", "abcdeab")), 1);
    const std::size_t count = GENERATE(100, 100'000);
    const ucs::Mapping constant(count * ranks.size());
    std::ranges::fill_n(constant.base(), std::ptrdiff_t(count * ranks.size()), std::byte{7});
    REQUIRE(::mprotect(constant.base(), count * ranks.size(), PROT_READ) == 0);
    for (const weft_collective_kind_t kind : {WEFT_BROADCAST, WEFT_SCATTER}) {
        std::vector<std::vector<char>> data(ranks.size(), std::vector<char>(count));
        std::vector<weft_collective_t> calls;
        for (Rank rank = 0; rank < ranks.size(); ++rank)
            calls.push_back({kind, {}, {}, 1, constant.base(), data[rank].data(), count});
        calls[1].target = kind == WEFT_BROADCAST ? constant.base() : WEFT_IN_PLACE;
        CHECK(all_are(ranks.run(calls), UCS_OK));
        CHECK((data.front() == std::vector<char>(count, 7)));
    }
}

TEST_CASE("No rank leaves a barrier before the last has entered it") {
    Simulation ranks(Simulation::engines_for(GENERATE("aa", "aaaaaaaaaaaa", "-----", "abcabca")),
                     1);
    const weft_collective_t barrier{WEFT_BARRIER};
    std::vector<unsigned> entered(ranks.size());
    ranks.run(
        [&](Rank rank) { return entered[rank] < 100 ? (++entered[rank], &barrier) : nullptr; },
        [&](Rank rank, ucs_status_t status) {
            if (status != UCS_OK || std::ranges::min(entered) < entered[rank])
                FAIL("rank " << rank << " has left barrier " << entered[rank]);
        });
    CHECK(std::ranges::min(entered) == 100);
}

TEST_CASE("A sum has the same bits on every rank, whichever ranks come first") {
    const std::string hosts =
        GENERATE(as<std::string>(), "aa", "aaaaa", "aaaaaaaaaaa", "-----", "abcabca");
    const std::size_t count = GENERATE(5, 301, 40'001);
    CAPTURE(hosts, count);
    const std::set<std::string> first = distinct_sums(hosts, count, 1);
    CHECK(first.size() == 1);
    CHECK((first == distinct_sums(hosts, count, 2)));
}

TEST_CASE("Segments are made at first use, up to the bound, and go with their communicators") {
    const Simulation::Engines engines = Simulation::engines_for("aaa", 2);
    std::list<Simulation> communicators;
    for (unsigned i = 0; i < 4; ++i)
        communicators.emplace_back(engines, i);
    CHECK(count_segments() == 0);
    for (Simulation& ranks : communicators)
        CHECK(all_are(run_trials(ranks, 1, 10, ucs::KiB), UCS_OK));
    CHECK(count_segments() == 2);
    CHECK(messages_of_a_barrier(communicators.front()) == 0);
    CHECK(messages_of_a_barrier(communicators.back()) == 6);

    communicators.pop_front();
    CHECK(count_segments() == 1);
    messages_of_a_barrier(communicators.emplace_back(engines, 0));
    CHECK(messages_of_a_barrier(communicators.back()) == 0);
    communicators.clear();
    CHECK(count_segments() == 0);
}

TEST_CASE(
    "If one rank can't attach the segment, its host goes by messages and the other does not") {
    Simulation ranks(Simulation::engines_for("aaabb"), 1);
    // Only the segment's address has an even number of words and starts with a large one.
    ranks.tamper = [](Rank to, coll::Span message) {
        if (to == 2 && message.size() == sizeof(coll::Segment::Address) &&
            message[7] != std::byte{})
            message[0] ^= std::byte{1};
    };
    const std::string said = stderr_of([&] { messages_of_a_barrier(ranks); });
    CHECK(is_one_message(said, {"by messages", "someone else's"}));
    ranks.tamper = {};
    CHECK(count_segments() == 1);
    CHECK(messages_of_a_barrier(ranks) == 8);
    CHECK(all_are(run_trials(ranks, 1, 100, 64 * ucs::KiB), UCS_OK));
}

TEST_CASE("Wherever a rank dies, every other one gets an error, and no wrong result") {
    const std::string hosts = GENERATE(as<std::string>(), "aa", "aaaaaaaaaa", "---", "abcabca");
    const unsigned seed = GENERATE(range(0, 4));
    CAPTURE(hosts, seed);
    Simulation ranks(Simulation::engines_for(hosts), seed);
    const Rank victim = seed % ranks.size();
    ranks.on_turn = [&, turns = seed * seed * 20 + 3]() mutable {
        if (--turns == 0)
            ranks.kill(victim);
    };
    Statuses statuses;
    stderr_of([&] { statuses = run_trials(ranks, seed * 1000, 1000, 256 * ucs::KiB); });
    statuses.erase(statuses.begin() + victim);
    CHECK(all_are(statuses, UCS_ERR_CONNECTION_RESET));
    CHECK(ranks[victim == 0 ? 1 : 0].start({WEFT_BARRIER}) == UCS_ERR_CONNECTION_RESET);
}

TEST_CASE("A rank that leaves when its part is done fails nobody") {
    Simulation::Engines engines = Simulation::engines_for(GENERATE("aaa", "---"));
    Simulation ranks(std::exchange(engines, {}), 1);
    ranks.eager_below = 100;
    messages_of_a_barrier(ranks);
    std::array values{1, 2, 4};
    const auto gather = [&](Rank rank) -> weft_collective_t {
        static constexpr std::size_t counts[] = {1, 1, 1};
        static std::array<int, 3> target;
        return {WEFT_GATHERV, WEFT_TYPE_INT32, {}, 0, &values[rank], target.data(), 1, {},
                {},           counts};
    };
    REQUIRE(ranks[2].start(gather(2)) == UCS_OK);
    ranks.kill(2);
    ucs_status_t status = ranks[0].start(gather(0));
    for (const ucs::Time end = ucs::now() + std::chrono::milliseconds(150); ucs::now() < end;)
        status = status == UCS_INPROGRESS ? ranks[0].test() : status;
    CHECK(status == UCS_INPROGRESS);
    CHECK(ranks[1].start(gather(1)) == UCS_OK);
    CHECK(ranks[0].test() == UCS_OK);
    CHECK(std::memcmp(gather(0).target, values.data(), sizeof values) == 0);
}

TEST_CASE("Counts that differ are an error") {
    Simulation ranks(Simulation::engines_for("aaa"), 1);
    std::vector<std::vector<char>> data{{'a', 'b', 'c'}, {'.', '.', '.'}, {'.', '.', '.', '.'}};
    std::vector<weft_collective_t> calls;
    for (const std::size_t count : {3, 2, 4})
        calls.push_back(
            {WEFT_BROADCAST, {}, {}, 0, WEFT_IN_PLACE, data[calls.size()].data(), count});
    Statuses statuses;
    CHECK(is_one_message(stderr_of([&] { statuses = ranks.run(calls); }), {"broadcast", "counts"}));
    CHECK(statuses == Statuses{UCS_OK, UCS_ERR_MESSAGE_TRUNCATED, UCS_OK});
    CHECK(data[1] == std::vector{'a', 'b', '.'});
    CHECK(data[2] == std::vector{'a', 'b', 'c', '.'});

    for (weft_collective_t& call : calls)
        call.kind = WEFT_ALLREDUCE;
    CHECK(mentions(stderr_of([&] { statuses = ranks.run(calls); }), "with the same counts"));
    CHECK(all_are(statuses, UCS_ERR_INVALID_PARAM));
}

TEST_CASE("The tree follows caches, then NUMA nodes, then packages") {
    // Two packages of two nodes of four caches of eight cores. Ranks go round the caches.
    ucs::topology::Topology host;
    const auto cpus = [](unsigned first, unsigned count) {
        std::vector<unsigned> list(count);
        std::iota(list.begin(), list.end(), first);
        return ucs::topology::CpuSet(list);
    };
    for (unsigned cpu = 0; cpu < 128; ++cpu) {
        host.caches.push_back({2, 0, cpus(cpu, 1)});
        if (cpu % 8 == 0)
            host.caches.push_back({3, 0, cpus(cpu, 8)});
        if (cpu % 32 == 0)
            host.numa_nodes.push_back({cpu / 32, 0, cpus(cpu, 32)});
        if (cpu % 64 == 0)
            host.packages.push_back({cpu / 64, cpus(cpu, 64)});
    }
    CHECK(coll::locate(host, cpus(105, 1)) == coll::Location{64, 96, 104});
    CHECK(coll::locate(host, cpus(0, 64)) == coll::Location{0, -1, -1});

    std::vector<coll::Location> locations;
    for (unsigned rank = 0; rank < 128; ++rank)
        locations.push_back(coll::locate(host, cpus(rank % 16 * 8 + rank / 16, 1)));
    using Locals = std::vector<coll::Local>;
    const coll::Tree head = coll::Tree::following(locations, 4);
    CHECK(head.top == Locals{0, 4, 8, 12});
    CHECK(head.children == Locals{20, 36, 52, 68, 84, 100, 116, 5, 6, 7});
    CHECK(!head.parent);
    CHECK(coll::Tree::following(locations, 6).parent == 4U);
    CHECK(coll::Tree::following(locations, 22).parent == 6U);
}
