#pragma once

#include "team/batches.hpp"
#include "team/coll/engine.hpp"
#include "team/groups.hpp"

namespace weft::team {

/// The collectives of weft/collective.h on a team. It owns the engine, and a communicator for each
/// group that has run one, whose messages are tagged ones on the team's worker. A group's
/// collectives run in the order of their calls.
///
/// Every call needs the team's lock.
class Collectives {
public:
    /// Throws `ucs::Error`.
    Collectives(Team& team, const ucp_config_t* config);
    ~Collectives();

    /// Its root is a member's id. On wrong arguments it throws `ucs::Error`, and nothing has begun.
    Status post(const std::shared_ptr<Group>& group, weft_collective_t collective, weft_how_t* how);

    /// Their flags in shared memory wake nobody, so such work has to be polled.
    bool has_work() const noexcept { return !active_.empty(); }

    /// Gives how many have ended.
    unsigned poll() noexcept;

    /// Another member's collective has failed.
    void on_revoked(GroupId group, Status status) { revoked_.emplace(group, status); }

    /// Fails the collectives of groups that have been retired, and drops their communicators.
    void on_removal() noexcept;

    /// Drops what a member has sent in a group that has been retired.
    void discard_messages(GroupId retired, const Member& sender) noexcept;

    /// Fails all that are under way, as the team is about to be destroyed.
    void abandon() noexcept;

private:
    class Queue;

    Team& team_;
    std::shared_ptr<coll::Engine> engine_;
    std::unordered_map<GroupId, std::unique_ptr<Queue>> queues_;
    ucs::List<Queue> active_; ///< those that are not empty
    std::unordered_map<GroupId, Status> revoked_;
};

} // namespace weft::team
