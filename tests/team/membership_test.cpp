// Deaths, additions and removals.

#include "tests/team/company.hpp"

#include <random>
#include <set>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

TEST_CASE("Whatever waits for a member ends when that dies or is removed") {
    const bool dies = GENERATE(true, false);
    Company company(2,
                    [](const Team& team) {
                        const std::span region = team.words(1);
                        expect(weft_team_wait_signal(team, 0, region.data(), 1) == UCS_ERR_REJECTED,
                               "to hear of its own removal");
                    },
                    {.transport = GENERATE("sm", "tcp"), .domain = "lo"});
    const Team& team = *company.team;
    const std::span region = team.words(1);
    std::vector<char> large(4 * MiB);
    weft_how_t queued{.mode = WEFT_QUEUED};
    REQUIRE(weft_team_receive(team, 1, nullptr, 0, nullptr, &queued) == UCS_OK);
    REQUIRE(weft_team_send(team, 1, large.data(), large.size(), &queued) == UCS_OK);
    if (dies) {
        company.others.front().kill();
        weft_completion_t blamed{};
        CHECK(weft_team_receive(team, WEFT_ANY_MEMBER, nullptr, 0, &blamed, nullptr) != UCS_OK);
        CHECK(blamed.member == 1);
        CHECK(weft_team_wait_signal(team, 1, region.data(), 1) != UCS_OK);
        CHECK(weft_team_flush(team, 1) != UCS_OK);
        CHECK(weft_team_put(team, 1, region.data(), large.data(), 8, nullptr) != UCS_OK);
        check_error(UCS_ERR_CONNECTION_RESET, {"member 1 is lost", "weft_team_remove"},
                    [&] { return weft_team_barrier(team, nullptr, 0); });
    }
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    for (int i = 0; i < 2; ++i) {
        weft_completion_t completion{};
        REQUIRE(weft_team_next_completion(team, 10, &completion) == UCS_OK);
        CHECK((completion.member == 1 && completion.status != UCS_OK));
    }
    CHECK(weft_team_release(team, region.data()) == UCS_OK);
    CHECK((dies || company.succeeded()));
}

TEST_CASE("Wherever a member is killed, all the others fail the same call, and go on") {
    const unsigned seed = GENERATE(range(0U, 24U));
    std::minstd_rand random(seed + 1);
    const auto size = static_cast<weft_member_t>(3 + random() % 4);
    const auto victim = static_cast<weft_member_t>(1 + random() % (size - 1));
    const std::chrono::microseconds delay(random() % 5000);
    CAPTURE(seed, size, victim);
    const auto all = [&](const Team& team) {
        team.barrier();
        if (team.self() == victim)
            die_after(delay);
        std::uint64_t count = 0;
        stderr_of([&] { count = collect_until_failure(team); });
        expect(team.remove_lost() == Ids{victim}, "the victim to be lost");
        expect_agreement(team, count);
        expect_ok(weft_team_release(team, team.words(1).data()));
    };
    Company company(size, all, {.transport = seed % 3 == 0 ? "sm" : "tcp", .domain = "lo"});
    all(*company.team);
    CHECK(std::ranges::count_if(company.others, &Child::succeeded) == size - 2);
}

TEST_CASE("An id can be used again") {
    const std::string table = table_of(first_port, {3});
    const auto join = [&](const SideChannel& parent) {
        parent.hear();
        const Team team({.table = table.c_str(), .id = 3, .flags = WEFT_TEAM_JOIN});
        const std::span region = team.words(1);
        expect_ok(
            weft_team_atomic(team, 0, region.data(), 8, UCP_ATOMIC_OP_ADD, 1, 0, nullptr, nullptr));
        team.barrier();
    };
    std::array lives{Child(join), Child(join)};
    const Team team;
    const std::span region = team.words(1);
    for (Child& life : lives) {
        life.tell();
        REQUIRE(weft_team_add(team, 3, address_of(first_port, 3).c_str()) == UCS_OK);
        REQUIRE(weft_team_share(team, region.data(), nullptr, 0) == UCS_OK);
        team.barrier();
        CHECK(life.succeeded());
        REQUIRE(weft_team_remove(team, 3) == UCS_OK);
    }
    CHECK(region[0] == 2);
}

TEST_CASE("An addition ends the same way for all, however late each calls") {
    const std::string address = address_of(first_port, 9);
    const std::string table = "9=" + address;
    Child newcomer([&](const SideChannel& parent) {
        parent.hear();
        Team({.table = table.c_str(), .id = 9, .flags = WEFT_TEAM_JOIN}).barrier();
    });
    const auto add = [&](const Team& team) { return weft_team_add(team, 9, address.c_str()); };
    Company company(2,
                    [&](const Team& team) {
                        expect(quietly([&] { return add(team); }) == UCS_ERR_TIMED_OUT,
                               "the first try to fail");
                        expect_ok(add(team));
                        team.barrier();
                    },
                    {.time_limit = 1});
    CHECK(quietly([&] { return add(*company.team); }) == UCS_ERR_TIMED_OUT);
    newcomer.tell();
    std::this_thread::sleep_for(1200ms);
    REQUIRE(add(*company.team) == UCS_OK);
    company.team->barrier();
    CHECK((company.succeeded() && newcomer.succeeded()));
}

TEST_CASE("A removal ends the long transfers of both sides, and drops the messages") {
    std::vector<char> large(32 * MiB);
    Company company(2,
                    [&](const Team& team) {
                        weft_how_t counted{.mode = WEFT_COUNTED};
                        for (int i = 0; i < 2; ++i)
                            expect_ok(
                                weft_team_send(team, 0, large.data(), large.size(), &counted));
                        team.barrier();
                        std::this_thread::sleep_for(300ms);
                        expect(weft_team_wait_counted(team) != UCS_OK, "the sends to fail");
                    },
                    {.transport = GENERATE("posix", "tcp"), .domain = "lo"});
    const Team& team = *company.team;
    team.barrier();
    weft_how_t how{.mode = WEFT_REQUEST};
    REQUIRE(weft_team_receive(team, 1, large.data(), large.size(), nullptr, &how) == UCS_OK);
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_ERR_CANCELED);
    weft_pending_free(how.pending);
    REQUIRE(weft_team_receive(team, WEFT_ANY_MEMBER, nullptr, 0, nullptr, &how) == UCS_OK);
    CHECK(company.succeeded());
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_INPROGRESS);
}

TEST_CASE("A member that has been removed gets no other blamed") {
    Company company(3, [](const Team& team) {
        if (team.self() == 2)
            stay(team);
        expect(quietly([&] { return weft_team_barrier(team, nullptr, 0); }) != UCS_OK, "an error");
        if (team.self() == 2)
            return;
        expect(team.remove_lost() == Ids{2}, "the one that was removed to be lost");
        team.barrier();
    });
    REQUIRE(weft_team_remove(*company.team, 2) == UCS_OK);
    company.team->barrier();
    CHECK(company.succeeded());
}

namespace {

void check_removed_member_is_shut_out(const char* transport, const char* provider,
                                      const char* domain) {
    const bool registered = GENERATE(false, true);
    const bool stopped = GENERATE(false, true);
    CAPTURE(transport, registered, stopped);
    constexpr std::size_t count = 64 * KiB;
    std::vector<std::uint64_t> own(count);
    const auto make_region = [&](const Team& team) {
        if (!registered)
            return team.words(count);
        expect_ok(weft_team_register(team, own.data(), count * 8, nullptr, 0));
        return std::span(own);
    };
    const std::string table = table_of(first_port, {0, 1, 2});
    const auto options = [&](weft_member_t id) {
        return weft_team_options_t{.table = table.c_str(),
                                   .id = id,
                                   .transport = transport,
                                   .provider = provider,
                                   .domain = domain};
    };
    const std::vector<std::uint64_t> ones(count, 1);
    Child staying([&](const SideChannel& test) {
        const Team team(options(1));
        const std::span region = make_region(team);
        team.barrier();
        test.hear();
        expect_ok(weft_team_remove(team, 2));
        expect_ok(weft_team_put(team, 0, &region[1], ones.data(), 8, nullptr));
        team.barrier();
    });
    Child removed([&](const SideChannel& test) {
        const Team team(options(2));
        const std::span region = make_region(team);
        expect_ok(weft_team_put(team, 0, region.data(), ones.data(), 8, nullptr));
        team.barrier();
        test.tell();
        test.hear();
        stderr_of([&] {
            weft_team_put(team, 0, &region[2], ones.data(), 8, nullptr);
            weft_team_atomic(team, 0, &region[3], 8, UCP_ATOMIC_OP_ADD, 1, 0, nullptr, nullptr);
            weft_team_put(team, 0, region.data(), ones.data(), count * 8, nullptr);
            weft_team_flush(team, 0);
            expect(weft_team_wait_signal(team, 0, region.data(), 1) != UCS_OK, "to hear of it");
        });
        test.tell();
    });
    const Team team(options(0));
    const std::span region = make_region(team);
    team.barrier();
    const auto serve_until = [&](const Child& child) {
        for (weft_completion_t none{}; !child.has_news();)
            weft_team_next_completion(team, 0.001, &none);
        child.hear();
    };
    serve_until(removed);
    if (stopped)
        removed.stop();
    REQUIRE(weft_team_remove(team, 2) == UCS_OK);
    removed.tell();
    if (stopped)
        removed.resume();
    serve_until(removed);
    staying.tell();
    team.barrier();
    CHECK((region[0] == 1 && region[1] == 1));
    CHECK(std::ranges::count(region, 0) == count - 2);
    CHECK(removed.succeeded());
    CHECK(staying.succeeded());
}

} // namespace

TEST_CASE("A member that has been removed can't write to the regions, though it has not polled") {
    const auto [transport, provider] = GENERATE(table<const char*, const char*>({
        {"sm", nullptr}, {"posix", nullptr}, {"tcp", nullptr},
#if WEFT_HAS_OFI
            {"ofi", "tcp;ofi_rxm"},
#endif
    }));
    check_removed_member_is_shut_out(transport, provider, "lo");
}

TEST_CASE("A member that has been removed can't write to the regions by RC", "[.rc]") {
    check_removed_member_is_shut_out("rc", nullptr, "rxe0");
}

TEST_CASE("A removed member's long put that is under way goes no further") {
    std::vector<char> region(32 * MiB);
    const std::string table = table_of(first_port, {0, 1});
    Child removed([&](const SideChannel& test) {
        const Team team({.table = table.c_str(), .id = 1, .transport = "sm"});
        expect_ok(weft_team_register(team, region.data(), region.size(), nullptr, 0));
        const std::vector<char> ones(region.size(), 1);
        weft_how_t counted{.mode = WEFT_COUNTED};
        test.hear();
        expect_ok(weft_team_put(team, 0, region.data(), ones.data(), ones.size(), &counted));
        test.tell();
        test.hear();
        expect(weft_team_wait_counted(team) != UCS_OK, "the put to fail");
    });
    const Team team({.table = table.c_str(), .transport = "sm"});
    REQUIRE(weft_team_register(team, region.data(), region.size(), nullptr, 0) == UCS_OK);
    removed.tell();
    removed.hear();
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    const auto written = std::ranges::count(region, 1);
    removed.tell();
    CHECK(removed.succeeded());
    CHECK(std::ranges::count(region, 1) == written);
}

TEST_CASE("A release that fails still waits for the members that live") {
    std::uint64_t word = 0;
    Company company(3, [&](const Team& team) {
        expect_ok(weft_team_register(team, &word, sizeof word, nullptr, 0));
        team.barrier();
        if (team.self() == 2)
            return;
        std::this_thread::sleep_for(700ms);
        const std::uint64_t late = 7;
        expect_ok(weft_team_put(team, 0, &word, &late, sizeof late, nullptr));
        quietly([&] { return weft_team_release(team, &word); });
    });
    const Team& team = *company.team;
    REQUIRE(weft_team_register(team, &word, sizeof word, nullptr, 0) == UCS_OK);
    team.barrier();
    REQUIRE(weft_team_receive(team, 2, nullptr, 0, nullptr, nullptr) != UCS_OK);
    CHECK(quietly([&] { return weft_team_release(team, &word); }) != UCS_OK);
    CHECK(word == 7);
    company.team.reset();
    CHECK(company.succeeded());
}
