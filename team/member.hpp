#pragma once

#include "team/handles.hpp"
#include "team/removal_notices.hpp"
#include "team/wire.hpp"
#include "ucs/list.hpp"

#include <map>

namespace weft::team {

class Team;
struct Region;
struct Operation;

/// A note of a collective, which waits for this side to get there.
struct Letter {
    Note note;
    std::vector<std::byte> payload;
};

/// Another process of the team, or this one. It exists from its first note, which may come before
/// it is admitted, and regions and groups keep it after its removal.
struct Member : ucs::ListHook<>, std::enable_shared_from_this<Member> {
    Member(Team& owner, Incarnation worker) noexcept : team(owner), incarnation(worker) {}

    bool is_lost() const noexcept { return status != UCS_OK; }

    /// Of its messages: its id, and above that enough to tell it from others that have had that.
    std::uint64_t tag() const noexcept { return incarnation << 32 | id; }

    Team& team;
    Incarnation incarnation;
    weft_member_t id = WEFT_ANY_MEMBER;
    std::vector<std::byte> address;
    ucp_ep_h endpoint = nullptr; ///< not null while it is admitted and not lost
    bool sends_in_place = false; ///< a send to it is complete once it has been copied
    Status status = UCS_OK;

    /// Its page of notices. It is set once it has been given a key to any region of ours.
    std::optional<RemoteNotices> notices;

    std::vector<Letter> inbox;
    std::size_t notes_unsent = 0;

    /// Those that it has removed and we have not, with how far it had got in their groups.
    std::map<Incarnation, std::vector<Outcome>> dropped;

    /// A newcomer's: all that it takes for members, until it is admitted here.
    std::vector<Incarnation> believes_in;

    ucs::List<Operation> receives; ///< posted, and from this member only
    ucs::List<Operation> accesses; ///< the puts, gets and atomics that have not ended
    std::map<std::uint64_t, const Region*> regions; ///< by where they start in its process
};

using Members = std::vector<std::shared_ptr<Member>>;

} // namespace weft::team
