#pragma once

#include "ucp/team/table.hpp"
#include "ucp/team/team.hpp"

/// The sockets under a `Handshake`. Both functions need the team's lock, keep its traffic going,
/// and throw `ucs::Error`, with `UCS_ERR_TIMED_OUT` at the deadline.
namespace weft::ucp::team {

/// Calls a guest until it answers, and gives its entry. Nothing if that becomes `needless`.
std::optional<Roster::Entry> call_guest(Team& team, weft_member_t id, const Site& site,
                                        ucs::Time deadline, const std::function<bool()>& needless);

/// Answers callers until one has sent a roster.
std::vector<Roster::Entry> await_roster(Team& team, weft_member_t id, const Site& site,
                                        ucs::Time deadline);

} // namespace weft::ucp::team
