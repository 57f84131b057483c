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

/// A collective's control message, held until this member reaches that round.
struct ControlMessage {
    ControlHeader header;
    std::vector<std::byte> payload;
};

/// Another process of the team, or this one. The roster owns it, and groups share it. It is on the
/// transfers' list of unflushed members while a flush may have something to wait for.
struct Member : ucs::ListHook<>, std::enable_shared_from_this<Member> {
    /// Each state leads only to the next. Apart from that, a member may be lost in any of them.
    enum class State {
        unadmitted, ///< A control message has come from it, and it has no id yet.
        admitted,
        removed, ///< Only groups and calls that were under way still refer to it.
    };

    Member(Team& owner, Incarnation worker) noexcept : team(owner), incarnation(worker) {}

    bool is_lost() const noexcept { return status != UCS_OK; }

    /// The tag of its messages. The upper half tells it from earlier members with the same id.
    std::uint64_t tag() const noexcept { return (incarnation << 32 | id) & ~collective_tag_bit; }

    Team& team;
    Incarnation incarnation;
    State state = State::unadmitted;
    weft_member_t id = WEFT_ANY_MEMBER;
    std::vector<std::byte> address;
    ucp_ep_h endpoint = nullptr; ///< It is not null while the member is admitted and not lost.
    bool sends_in_place = false; ///< A send to it is complete once it has been copied.
    Status status = UCS_OK;      ///< why it is lost

    /// Its page of notices. It is set once it has been given a key to any region of ours.
    std::optional<RemoteNotices> notices;

    std::vector<ControlMessage> inbox;
    std::size_t unsent_controls = 0;

    /// The members that it has removed and we have not, with how far it had got in their groups.
    std::map<Incarnation, std::vector<Outcome>> dropped;

    /// The members that a newcomer's hello has listed. They are kept until it is admitted here.
    std::vector<Incarnation> listed_members;

    ucs::List<Operation> receives; ///< posted, and from this member only
    ucs::List<Operation> accesses; ///< the puts, gets and atomics that have not ended
    std::map<std::uint64_t, const Region*> regions; ///< by where they start in its process
};

using Members = std::vector<std::shared_ptr<Member>>;

} // namespace weft::team
