#pragma once

#include "team/table.hpp"
#include "team/team.hpp"

#include <functional>

/// The sockets over which members meet without a launcher. Both functions need the team's lock,
/// keep its traffic going, and throw `ucs::Error`, with `UCS_ERR_TIMED_OUT` at the deadline.
namespace weft::team {

/// Calls guests until all have answered, and gives their entries in ascending order of id. Gives
/// nothing if `needless` becomes true first.
std::optional<std::vector<Roster::Entry>> call_guests(Team& team, const Table& guests,
                                                      ucs::Time deadline,
                                                      const std::function<bool()>& needless);

/// Answers callers until one has sent a roster.
std::vector<Roster::Entry> await_roster(Team& team, weft_member_t id, const HostPort& host_port,
                                        ucs::Time deadline);

} // namespace weft::team
