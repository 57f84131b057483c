// One member's life in a team that works, grows, shrinks and loses a member:
//
//     team_life FIRST_PORT launched | listed SIZE ID | joining ID
//
// Ids 20 and 21 join. With two founders or more, the highest leaves. Then the lowest is killed, and
// 22 joins. Each that is left at the end says so.

#include "tests/team/member.hpp"

#include <iostream>
#include <numeric>

using namespace weft::test;

namespace {

constexpr weft_member_t first_newcomer = 20;
constexpr weft_member_t last_newcomer = 22;

struct Life {
    /// A put and a receive are under way meanwhile. The newcomer then gets to the board.
    void add(weft_member_t newcomer) {
        const weft_member_t next = team.neighbour(1);
        const std::uint64_t mark = newcomer;
        std::uint64_t heard = 0;
        weft_how_t counted{.mode = WEFT_COUNTED};
        expect_ok(weft_team_receive(team, team.neighbour(-1), &heard, 8, nullptr, &counted));
        expect_ok(weft_team_put(team, next, &board[newcomer + 3], &mark, 8, &counted));
        expect_ok(weft_team_add(team, newcomer, address_of(first_port, newcomer).c_str()));
        expect_ok(weft_team_send(team, next, &mark, 8, nullptr));
        expect_ok(weft_team_wait_counted(team));
        expect_ok(weft_team_share(team, board.data(), nullptr, 0));
        sign_board();
        expect(heard == mark && board[newcomer + 3] == mark, "traffic to go on");
    }

    void sign_board() const {
        const Ids ids = team.members();
        const std::uint64_t mark = ids.back();
        for (const weft_member_t id : ids)
            expect_ok(weft_team_put(team, id, &board[team.self()], &mark, 8, nullptr));
        team.barrier();
        for (const weft_member_t id : ids)
            expect(board[id] == mark, "every member's mark");
        team.barrier();
    }

    void live() {
        const weft_member_t self = team.self();
        if (self < first_newcomer)
            exercise(team);
        board = team.words(last_newcomer + 4);
        sign_board();
        for (weft_member_t id = std::max(self + 1, first_newcomer); id < last_newcomer; ++id)
            add(id);
        if (self != last_newcomer) {
            const Ids ids = team.members();
            const weft_member_t leaver = ids[ids.size() - 3];
            if (leaver == self && leaver != ids[0])
                return;
            if (leaver != ids[0])
                expect_ok(weft_team_remove(team, leaver));
            sign_board();

            if (self == ids[0])
                die_after(std::chrono::milliseconds(30));
            const std::uint64_t count = collect_until_failure(team);
            expect(team.remove_lost() == Ids{ids[0]}, "the dead member, and no other, to be lost");
            expect_agreement(team, count);
            add(last_newcomer);
        }
        exercise(team);
        expect_ok(weft_team_release(team, board.data()));
        std::cout << "member " + std::to_string(self) + " is one of " +
                         std::to_string(weft_team_size(team)) + '\n';
    }

    unsigned first_port;
    Team team;
    std::span<std::uint64_t> board;
};

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv, argv + argc);
    const auto first_port = static_cast<unsigned>(std::stoul(arguments.at(1)));
    weft_team_options_t options{.secret = "a secret for the tests", .time_limit = 300};
    Ids ids;
    if (arguments.at(2) != "launched")
        ids = {options.id = static_cast<weft_member_t>(std::stoul(arguments.back()))};
    if (arguments[2] == "joining")
        options.flags = WEFT_TEAM_JOIN;
    if (arguments[2] == "listed") {
        ids.resize(std::stoul(arguments.at(3)));
        std::iota(ids.begin(), ids.end(), 0);
    }
    if (options.id % 2 != 0)
        options.flags |= WEFT_TEAM_COMPLETION_THREAD;
    const std::string table = table_of(first_port, ids);
    options.table = table.c_str();
    Life{first_port, Team(options), {}}.live();
    return 0;
} catch (const std::exception& error) {
    std::cerr << "FAILED: " << error.what() << '\n';
    return 1;
}
