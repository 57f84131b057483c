#pragma once

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"
#include "tests/team/member.hpp"

#include <unistd.h>

#include <list>
#include <numeric>
#include <optional>

/// Teams whose other members are forked children.
namespace weft::test {

inline const unsigned first_port = 10000 + ::getpid() % 400 * 25;

using Body = std::function<void(const Team&)>;

/// This process is member 0, and each of the others runs `body`.
class Company {
public:
    Company(weft_member_t size, const Body& body, weft_team_options_t options = {}) {
        Ids ids(size);
        std::iota(ids.begin(), ids.end(), 0);
        const std::string table = table_of(first_port, ids);
        options.table = table.c_str();
        for (options.id = 1; options.id < size; ++options.id)
            others.emplace_back([&](const SideChannel& /*parent*/) { body(Team(options)); });
        options.id = 0;
        team.emplace(options);
    }

    bool succeeded() { return std::ranges::all_of(others, &Child::succeeded); }

    std::list<Child> others;
    std::optional<Team> team;
};

inline void stay(const Team& team) {
    char word = 0;
    weft_team_receive(team, 0, &word, 1, nullptr, nullptr);
}

inline void check_error(ucs_status_t status, const std::vector<std::string>& words,
                        const std::function<ucs_status_t()>& call) {
    ucs_status_t given = UCS_OK;
    const std::string text = stderr_of([&] { given = call(); });
    CAPTURE(text);
    CHECK(given == status);
    CHECK(is_one_message(text, words));
}

} // namespace weft::test
