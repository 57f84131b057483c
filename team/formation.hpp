#pragma once

#include "team/team.hpp"

/// How a team comes about and grows. Without a launcher, each new member listens at its address as
/// a guest. The lowest member calls it, and sends it the roster. Both throw `ucs::Error`.
namespace weft::team {

std::unique_ptr<Team> create_team(const weft_team_options_t& given);

/// Needs the team's lock.
void add_member(Team& team, weft_member_t id, std::string_view address);

} // namespace weft::team
