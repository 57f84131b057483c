// A team's operations: bad input, and threads.

#include "tests/team/company.hpp"

#include <random>
#include <set>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

TEST_CASE("A bad address, member or list is refused, and touches nothing") {
    const Company company(2, [](const Team& team) {
        team.words(4);
        stay(team);
    });
    const Team& team = *company.team;
    const std::span shared = team.words(4);
    const std::span own = team.words(4, {0});
    std::uint64_t word = 1;
    void* local = nullptr;
    const auto put = [&](weft_member_t member, void* target, std::size_t size) {
        return [&, member, target, size] {
            return weft_team_put(team, member, target, own.data(), size, nullptr);
        };
    };
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &word, 8));
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &shared[3], 9));
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &shared[3], SIZE_MAX));
    check_error(UCS_ERR_OUT_OF_RANGE, {"member 1 has no part"}, put(1, own.data(), 8));
    check_error(UCS_ERR_NO_ELEM, {"no member 2"}, put(2, shared.data(), 8));
    check_error(UCS_ERR_OUT_OF_RANGE, {"offset 25"},
                [&] { return weft_team_put_at(team, 1, shared.data(), 25, &word, 8, nullptr); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_get_at(team, 1, &word, &shared[1], 0, 8, nullptr); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_translate_back(team, 1, 8, &local); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_release(team, &word); });
    check_error(UCS_ERR_INVALID_PARAM, {"aligned word"}, [&] {
        return weft_team_atomic(team, 1, shared.data(), 2, UCP_ATOMIC_OP_ADD, 1, 0, nullptr,
                                nullptr);
    });
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside"}, [&] {
        return weft_team_put_signal(team, 1, shared.data(), &word, 8, &word, WEFT_SIGNAL_SET, 1,
                                    nullptr);
    });
    check_error(UCS_ERR_INVALID_PARAM, {"null pointer"},
                [&] { return weft_team_send(team, 1, nullptr, 8, nullptr); });
    check_error(UCS_ERR_INVALID_PARAM, {"its own list"},
                [&] { return weft_team_barrier(team, Ids{1}.data(), 1); });
    check_error(UCS_ERR_NO_ELEM, {"no member 5"}, [&] { return weft_team_sync(team, 5); });
    check_error(UCS_ERR_ALREADY_EXISTS, {"overlap"},
                [&] { return weft_team_register(team, &own[1], 8, Ids{0}.data(), 1); });
    check_error(UCS_ERR_ALREADY_EXISTS, {"taken"},
                [&] { return weft_team_add(team, 1, "localhost:1"); });
    check_error(UCS_ERR_INVALID_PARAM, {"secret"},
                [&] { return weft_team_add(team, 2, "beta:1"); });
    check_error(UCS_ERR_INVALID_PARAM, {"itself"}, [&] { return weft_team_remove(team, 0); });
    check_error(UCS_ERR_INVALID_PARAM, {"team is a null"},
                [] { return weft_team_sync(nullptr, 0); });

    std::array<std::uint64_t, 4> theirs{1};
    CHECK(weft_team_get(team, 1, theirs.data(), shared.data(), 32, nullptr) == UCS_OK);
    CHECK(theirs == std::array<std::uint64_t, 4>{});
}

TEST_CASE("An allocation that is wrong for one member fails for all, and the team goes on") {
    const auto all = [](const Team& team) {
        const bool odd_one = team.self() == 2;
        void* base = nullptr;
        const auto expect_error = [&](const std::function<ucs_status_t()>& call, const char* word) {
            const std::string text = stderr_of([&] { expect(call() != UCS_OK, "an error"); });
            expect(is_one_message(text, {word}), text);
        };
        expect_error([&] { return weft_team_alloc(team, odd_one ? 16 : 8, nullptr, 0, &base); },
                     "all must give the same");
        expect_error([&] { return weft_team_alloc(team, odd_one ? 0 : 8, nullptr, 0, &base); },
                     odd_one ? "can't be a region" : "failed for member 2");
        expect_error([&] { return weft_team_alloc(team, SIZE_MAX / 2, nullptr, 0, &base); },
                     "bytes");
        expect_error(
            [&] {
                return odd_one ? weft_team_barrier(team, nullptr, 0)
                               : weft_team_alloc(team, 8, nullptr, 0, &base);
            },
            "different collective calls");
        expect_ok(weft_team_release(team, team.words(1).data()));
    };
    Company company(3, all);
    all(*company.team);
    CHECK(company.succeeded());
}

TEST_CASE("One entry's failure is told, and the others complete") {
    Company company(3, [](const Team& team) {
        const std::span region = team.words(1);
        if (team.self() == 2)
            expect_ok(weft_team_wait_signal(team, 0, region.data(), 5));
    });
    const Team& team = *company.team;
    const std::span region = team.words(1);
    REQUIRE(company.others.front().succeeded());
    while (weft_team_member_status(team, 1) == UCS_OK)
        weft_team_progress(team);
    const std::uint64_t five = 5;
    std::array<weft_entry_t, 4> entries{{{.member = 9, .place = region.data(), .id = 10},
                                         {.member = 1, .place = region.data(), .id = 11},
                                         {.member = 0, .place = region.data() + 1, .id = 12},
                                         {.member = 0, .place = region.data(), .id = 13}}};
    check_error(UCS_ERR_NO_ELEM, {"entry 0 of 4", "no member 9"},
                [&] { return weft_team_multicast(team, entries.data(), 4, &five, 8, nullptr); });
    CHECK(entries[1].result.status == UCS_ERR_CONNECTION_RESET);
    CHECK(entries[2].result.status == UCS_ERR_OUT_OF_RANGE);
    CHECK((entries[3].result.status == UCS_OK && region[0] == 5));

    entries[2] = {.member = 2, .place = region.data()};
    weft_how_t how{.mode = WEFT_REQUEST};
    weft_completion_t completion{};
    REQUIRE(weft_team_multicast(team, &entries[1], 2, &five, 8, &how) == UCS_OK);
    CHECK(weft_pending_wait(how.pending, WEFT_ALL_ENTRIES, &completion) ==
          UCS_ERR_CONNECTION_RESET);
    CHECK((completion.id == 11 && completion.member == 1));
    CHECK(weft_pending_test(how.pending, 1, nullptr) == UCS_OK);
    check_error(UCS_ERR_INVALID_PARAM, {"no entry 2"},
                [&] { return weft_pending_test(how.pending, 2, nullptr); });
    weft_pending_free(how.pending);
    CHECK(company.others.back().succeeded());
}

TEST_CASE("What can be injected is copied, and a freed receive takes nothing") {
    const Team team;
    std::uint64_t abandoned = 0;
    weft_how_t how{.mode = WEFT_REQUEST};
    REQUIRE(weft_team_receive(team, 0, &abandoned, 8, nullptr, &how) == UCS_OK);
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_INPROGRESS);
    weft_pending_free(how.pending);

    // Far more than the transport has room for.
    constexpr std::uint64_t count = 3000;
    std::vector<std::uint64_t> words(weft_team_inject_size(team) / 8);
    how = {.mode = WEFT_COUNTED};
    for (std::uint64_t i = 1; i <= count; ++i) {
        std::ranges::fill(words, i);
        expect_ok(weft_team_send(team, 0, words.data(), 8 * words.size(), &how));
    }
    for (std::uint64_t i = 1; i <= count; ++i) {
        expect_ok(weft_team_receive(team, 0, words.data(), 8 * words.size(), nullptr, nullptr));
        expect(words.front() == i && words.back() == i, "the bytes as they were at the call");
    }
    CHECK(weft_team_wait_counted(team) == UCS_OK);
    CHECK(abandoned == 0);
}

TEST_CASE("The completion thread serves peers and fills the queue while the program computes") {
    Company company(2,
                    [](const Team& team) {
                        const std::span region = team.words(1);
                        std::this_thread::sleep_for(50ms); // so that the other's thread is asleep
                        expect_ok(weft_team_send(team, 0, "hi", 2, nullptr));
                        expect_ok(weft_team_atomic(team, 0, region.data(), 8, UCP_ATOMIC_OP_ADD, 1,
                                                   0, nullptr, nullptr));
                        team.barrier();
                    },
                    {.flags = WEFT_TEAM_COMPLETION_THREAD, .transport = "tcp", .domain = "lo"});
    const Team& team = *company.team;
    const std::span region = team.words(1);
    std::array<char, 8> text{};
    weft_how_t queued{.mode = WEFT_QUEUED, .id = 42};
    weft_completion_t completion{};
    CHECK(weft_team_next_completion(team, 0.001, &completion) == UCS_ERR_TIMED_OUT);
    REQUIRE(weft_team_receive(team, WEFT_ANY_MEMBER, text.data(), 8, nullptr, &queued) == UCS_OK);
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    while (std::atomic_ref(region[0]) == 0 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    CHECK(region[0] == 1);
    REQUIRE(weft_team_next_completion(team, 0, &completion) == UCS_OK);
    CHECK((completion.id == 42 && completion.member == 1 && completion.length == 2));
    team.barrier();
    CHECK(company.succeeded());
}

TEST_CASE("Threads share a team") {
    constexpr std::uint64_t rounds = 300;
    const auto all = [](const Team& team) {
        const weft_member_t other = 1 - team.self();
        const std::span region = team.words(1);
        const std::array<std::function<void(std::uint64_t)>, 5> steps{
            [&](std::uint64_t i) { expect_ok(weft_team_send(team, other, &i, 8, nullptr)); },
            [&](std::uint64_t i) {
                std::uint64_t word = 0;
                expect_ok(weft_team_receive(team, other, &word, 8, nullptr, nullptr));
                expect(word == i, "messages in order");
            },
            [&](std::uint64_t i) {
                weft_how_t queued{.mode = WEFT_QUEUED, .id = i};
                expect_ok(weft_team_atomic(team, other, region.data(), 8, UCP_ATOMIC_OP_ADD, 1, 0,
                                           nullptr, &queued));
            },
            [&](std::uint64_t i) {
                weft_completion_t completion{};
                expect_ok(weft_team_next_completion(team, -1, &completion));
                expect(completion.id == i, "completions in order");
            },
            [&](std::uint64_t) { team.barrier(); }};
        {
            std::vector<std::jthread> threads;
            threads.reserve(steps.size());
            for (const auto& step : steps)
                threads.emplace_back([&step] {
                    for (std::uint64_t i = 0; i < rounds; ++i)
                        step(i);
                });
        }
        team.barrier();
        expect(region[0] == rounds, "every atomic");
    };
    Company company(2, all,
                    {.flags = GENERATE(0U, unsigned{WEFT_TEAM_COMPLETION_THREAD}),
                     .transport = GENERATE("sm", "tcp"),
                     .domain = "lo"});
    all(*company.team);
    CHECK(company.succeeded());
}

TEST_CASE("A blocking put with a signal needs nothing more from its sender") {
    const std::vector<char> large(8 * MiB);
    const auto all = [&](const Team& team) {
        const std::span region = team.words(1 + large.size() / 8);
        if (team.self() == 0)
            return expect_ok(weft_team_wait_signal(team, 1, region.data(), 1));
        expect_ok(weft_team_put_signal(team, 0, &region[1], large.data(), large.size(),
                                       region.data(), WEFT_SIGNAL_SET, 1, nullptr));
        std::this_thread::sleep_for(time_limit);
    };
    Company company(2, all, {.transport = "tcp", .domain = "lo"});
    all(*company.team);
    CHECK(weft_team_member_status(*company.team, 1) == UCS_OK);
}

TEST_CASE("The completion thread wakes for a copy that is posted while it sleeps") {
    std::vector<char> memory(8 * MiB);
    const auto share = [&](const Team& team) {
        expect_ok(weft_team_register(team, memory.data(), memory.size(), nullptr, 0));
    };
    const Company company(2, [&](const Team& team) { share(team), stay(team); },
                          {.flags = WEFT_TEAM_COMPLETION_THREAD});
    const Team& team = *company.team;
    share(team);
    std::this_thread::sleep_for(50ms);
    weft_how_t queued{.mode = WEFT_QUEUED};
    weft_completion_t completion{};
    REQUIRE(weft_team_put(team, 1, memory.data(), memory.data(), memory.size(), &queued) == UCS_OK);
    REQUIRE(weft_team_next_completion(team, 20, &completion) == UCS_OK);
    CHECK(completion.status == UCS_OK);
}
