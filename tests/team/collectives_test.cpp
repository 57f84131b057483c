// A team's collectives that move data: their order, bad input, and losses.

#include "tests/collectives/trial.h"
#include "tests/support/catch.hpp"
#include "tests/team/company.hpp"

#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

ucs_status_t sum_of_ones(const Team& team, std::vector<int>& sums) {
    std::ranges::fill(sums, 1);
    return weft_team_allreduce(team, sums.data(), WEFT_IN_PLACE, sums.size(), WEFT_TYPE_INT32,
                               WEFT_OP_SUM, nullptr);
}

/// Goes on after a death as the manual says, and then runs collectives among the survivors.
void survive_a_death(const Team& team) {
    const auto size = static_cast<std::uint32_t>(team.members().size());
    ucs_status_t status = UCS_OK;
    for (std::uint64_t seed = 0; status == UCS_OK; ++seed) {
        const std::shared_ptr<Trial> trial(trial_new(seed, size, team.self(), 1 << 20), trial_free);
        status = quietly(
            [&] { return weft_team_collective(team, &trial->collective, nullptr, 0, nullptr); });
        expect(status != UCS_OK || !trial_fault(trial.get()), trial->description);
    }
    expect(quietly([&] { return weft_team_barrier(team, nullptr, 0); }) != UCS_OK,
           "the barrier to fail");
    expect(team.remove_lost() == Ids{size - 1}, "one member to be lost");
    run_trials(team, 20);
}

} // namespace

TEST_CASE("The common collectives have calls of their own") {
    const auto body = [](const Team& team) {
        const int self = static_cast<int>(team.self());
        using Three = std::array<int, 3>;
        const Three own{self, 10 + self, 20 + self};
        Three got{};
        int one = self;
        expect_ok(weft_team_broadcast(team, 2, &one, sizeof one, nullptr));
        expect(one == 2, "the root's value");
        expect_ok(weft_team_gather(team, 1, &got, &own[1], sizeof one, nullptr));
        expect(got == (self == 1 ? Three{10, 11, 12} : Three{}), "all values at the root alone");
        expect_ok(weft_team_scatter(team, 1, &one, &own, sizeof one, nullptr));
        expect(one == 10 * self + 1, "this member's block");
        expect_ok(weft_team_allgather(team, &got, &own[2], sizeof one, nullptr));
        expect(got == Three{20, 21, 22}, "all values");
        expect_ok(weft_team_alltoall(team, &got, &own, sizeof one, nullptr));
        expect(got == Three{10 * self, 10 * self + 1, 10 * self + 2}, "a block from each");
        expect_ok(weft_team_reduce(team, 0, &got, &own, 3, WEFT_TYPE_INT32, WEFT_OP_MAX, nullptr));
        expect(self != 0 || got == Three{2, 12, 22}, "the largest");
        expect_ok(weft_team_allreduce(team, &got, &own, 3, WEFT_TYPE_INT32, WEFT_OP_SUM, nullptr));
        expect(got == Three{3, 33, 63}, "the sums");
        expect_ok(
            weft_team_reduce_scatter(team, &one, &own, 1, WEFT_TYPE_INT32, WEFT_OP_SUM, nullptr));
        expect(one == got[self], "this member's sum");
    };
    Company company(3, body);
    body(*company.team);
    CHECK(company.succeeded());
}

TEST_CASE("Wrong arguments fail the caller alone, and begin nothing") {
    std::vector<int> sums(4);
    Company company(2, [&](const Team& team) { expect_ok(sum_of_ones(team, sums)); });
    const Team& team = *company.team;
    const auto refused = [&](const weft_collective_t& collective, const std::string& word) {
        check_error(UCS_ERR_INVALID_PARAM, {"weft_team_collective", word},
                    [&] { return weft_team_collective(team, &collective, nullptr, 0, nullptr); });
    };
    void* data = sums.data();
    refused({.kind = WEFT_COLLECTIVE_LAST}, "kind");
    refused({.kind = WEFT_BROADCAST, .type = WEFT_TYPE_LAST}, "type");
    refused({.kind = WEFT_BROADCAST, .root = 2}, "root");
    refused({.kind = WEFT_BROADCAST, .count = 1}, "null");
    refused({.kind = WEFT_ALLREDUCE, .type = WEFT_TYPE_FLOAT, .op = WEFT_OP_BITWISE_OR},
            "operation");
    refused({.kind = WEFT_ALLGATHER, .source = data, .target = data, .count = SIZE_MAX / 2},
            "counts");
    refused({.kind = WEFT_ALLGATHERV, .source = data, .target = data}, "array");
    refused({.kind = WEFT_GATHER, .root = 1, .source = WEFT_IN_PLACE, .count = 1}, "WEFT_IN_PLACE");
    CHECK(sum_of_ones(team, sums) == UCS_OK);
    CHECK(sums == std::vector(4, 2));
    CHECK(company.succeeded());
}

TEST_CASE("A receive from any member takes no message of a collective") {
    std::vector<int> sums(4);
    Company company(2, [&](const Team& team) { expect_ok(sum_of_ones(team, sums)), stay(team); },
                    {.transport = "tcp"});
    const Team& team = *company.team;
    weft_how_t how{WEFT_REQUEST};
    std::array<char, 64> buffer{};
    REQUIRE(weft_team_receive(team, WEFT_ANY_MEMBER, &buffer, sizeof buffer, nullptr, &how) ==
            UCS_OK);
    CHECK(sum_of_ones(team, sums) == UCS_OK);
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_INPROGRESS);
    weft_pending_free(how.pending);
}

TEST_CASE("The completion thread finishes a collective while the program computes") {
    std::vector<int> sums(200'000, 1);
    Company company(2,
                    [&](const Team& team) {
                        std::this_thread::sleep_for(20ms);
                        expect_ok(sum_of_ones(team, sums));
                    },
                    {.flags = WEFT_TEAM_COMPLETION_THREAD});
    weft_how_t how{WEFT_QUEUED, 42};
    REQUIRE(weft_team_allreduce(*company.team, sums.data(), WEFT_IN_PLACE, sums.size(),
                                WEFT_TYPE_INT32, WEFT_OP_SUM, &how) == UCS_OK);
    CHECK(company.succeeded());
    weft_completion_t completion{};
    REQUIRE(weft_team_next_completion(*company.team, 30, &completion) == UCS_OK);
    CHECK((completion.id == 42 && completion.status == UCS_OK && sums.back() == 2));
}

TEST_CASE("Wherever a member is killed in a collective, the others get an error and go on") {
    const char* transport = GENERATE("shm", "tcp");
    const std::chrono::microseconds delay(GENERATE(1, 700, 6000));
    CAPTURE(transport, delay.count());
    Company company(4,
                    [&](const Team& team) {
                        team.barrier();
                        if (team.self() == 3)
                            die_after(delay + 5ms);
                        survive_a_death(team);
                        team.barrier();
                    },
                    {.transport = transport});
    company.team->barrier();
    survive_a_death(*company.team);
    company.team->barrier();
    company.others.pop_back();
    CHECK(company.succeeded());
}

TEST_CASE("A removal or the end of the team ends the collectives that wait") {
    Company company(3, stay, {.transport = GENERATE("shm", "tcp")});
    std::vector<char> data(4 << 20);
    weft_how_t first{WEFT_REQUEST};
    weft_how_t second{WEFT_REQUEST};
    for (weft_how_t* how : {&first, &second})
        REQUIRE(weft_team_broadcast(*company.team, 0, data.data(), data.size(), how) == UCS_OK);
    REQUIRE(weft_team_remove(*company.team, 2) == UCS_OK);
    for (weft_how_t* how : {&first, &second}) {
        CHECK(weft_pending_wait(how->pending, 0, nullptr) == UCS_ERR_CANCELED);
        weft_pending_free(how->pending);
    }
    weft_how_t counted{WEFT_COUNTED};
    REQUIRE(weft_team_broadcast(*company.team, 0, data.data(), data.size(), &counted) == UCS_OK);
    CHECK(stderr_of([&] { company.team.reset(); }).empty());
}
