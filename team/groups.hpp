#pragma once

#include "team/member.hpp"
#include "ucs/clock.hpp"

#include <unordered_map>
#include <unordered_set>

namespace weft::team {

/// A set of members, and how far this one has got in its agreements: the barriers and allgathers of
/// `Groups`. Here a collective is one of those, and not one of `Collectives`.
struct Group {
    const Member* find(Incarnation incarnation) const noexcept;

    GroupId id = 0;
    Members members; ///< in ascending order of id
    std::size_t rank = 0;

    // Serials of its collectives, which count from one.
    std::uint64_t begun = 0;
    std::uint64_t ended = 0;
    std::uint64_t last_success = 0;

    bool busy = false;    ///< A `GroupLock` holds it.
    bool retired = false; ///< One of the members has been removed.
};

/// The groups, and the barriers and allgathers by which their members agree. Those go by
/// dissemination. In round `r`, each member sends to the one `2^r` ranks before it, and receives
/// from the one `2^r` ranks after it.
///
/// A member whose receive fails passes the failure on in its remaining rounds. It may have been the
/// only one, if a peer died halfway, so it then asks the others and takes any success for its own.
///
/// Every call needs the team's lock, and may throw `ucs::Error` or `std::bad_alloc`.
class Groups {
public:
    /// Why a collective has failed.
    struct Failure {
        Status status = UCS_OK;
        Incarnation culprit = 0; ///< zero if members called different collectives

        explicit operator bool() const noexcept { return status != UCS_OK; }
    };

    /// A thread's hold on a group, for one collective call.
    class GroupLock {
    public:
        explicit GroupLock(std::shared_ptr<Group> group);
        ~GroupLock() { group_->busy = false; }
        GroupLock(const GroupLock&) = delete;
        GroupLock& operator=(const GroupLock&) = delete;

        Group& operator*() const noexcept { return *group_; }
        Group* operator->() const noexcept { return group_.get(); }

    private:
        std::shared_ptr<Group> group_;
    };

    explicit Groups(Team& team) noexcept : team_(team) {}

    /// The group of those members, or of the whole team if `ids` is null.
    std::shared_ptr<Group> group(const weft_member_t* ids, std::size_t count);

    /// Succeeds for all members that live, or for none. It fails if any enters with a failure.
    Failure barrier(Group& group, Failure failure, ucs::Time deadline = ucs::never);

    /// `records` starts with ours, and gets those of the members that follow, in a circle. It may
    /// fail for some and not for others, until a barrier has been given its result.
    Failure allgather(Group& group, std::span<std::byte> records);

    /// If the group's last barrier has failed, waits until every member that lives has been in it.
    void await_survivors(Group& group);

    /// Throws the error that names the cause, and takes the culprit for lost.
    [[noreturn]] void raise(const Group& group, const Failure& failure);

    /// Why a member will say no more in this group, if that is so.
    static Failure silence_of(const Member& member, const Group& group) noexcept;

    // For the roster.
    void on_control(Member& sender, const ControlHeader& header, ucs::Bytes payload);
    void on_addition() noexcept { whole_.reset(); }
    std::vector<Outcome> retire_groups_of(const Member& member);

private:
    Failure run_rounds(Group& group, ControlHeader::Kind kind, std::span<std::byte> records,
                       Failure failure, ucs::Time deadline);
    Failure receive_round(Group& group, Member& from, const ControlHeader& expected,
                          std::span<std::byte> records, ucs::Time deadline);
    bool has_any_member_succeeded(Group& group);
    void end(Group& group, bool succeeded);
    bool try_to_answer(Member& asker, const ControlHeader& question) noexcept;

    Team& team_;
    std::shared_ptr<Group> whole_;
    std::unordered_map<GroupId, std::shared_ptr<Group>> groups_;
    std::unordered_set<GroupId> retired_;
    std::vector<ControlHeader> questions_; ///< about collectives that have not ended here
};

} // namespace weft::team
