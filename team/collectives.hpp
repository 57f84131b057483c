#pragma once

#include "team/member.hpp"
#include "ucs/clock.hpp"

#include <unordered_map>
#include <unordered_set>

namespace weft::team {

/// A set of members, and how far this one has got in its collectives.
struct Group {
    const Member* find(Incarnation incarnation) const noexcept;

    GroupId id = 0;
    Members members; ///< in ascending order of id
    std::size_t rank = 0;
    std::uint64_t begun = 0;
    std::uint64_t ended = 0;
    std::uint64_t last_success = 0;
    bool busy = false;    ///< a thread is in a collective
    bool retired = false; ///< one of the members has been removed
};

/// Barriers and allgathers. In round `r`, each member tells the one `2^r` places before it and
/// hears from the one as far behind, so after a logarithmic number of rounds all have heard of all.
///
/// A member that fails to hear passes the failure on in its remaining rounds. It may have been the
/// only one, if a peer died halfway, so it then asks the others and takes any success for its own.
///
/// Every call needs the team's lock, and may throw `ucs::Error` or `std::bad_alloc`.
class Collectives {
public:
    /// Why a collective has failed.
    struct Failure {
        Status status = UCS_OK;
        Incarnation culprit = 0; ///< zero if members called different collectives

        explicit operator bool() const noexcept { return status != UCS_OK; }
    };

    /// A thread's hold on a group, for one collective call.
    class Turn {
    public:
        explicit Turn(std::shared_ptr<Group> group);
        ~Turn() { group_->busy = false; }
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;

        Group& operator*() const noexcept { return *group_; }
        Group* operator->() const noexcept { return group_.get(); }

    private:
        std::shared_ptr<Group> group_;
    };

    explicit Collectives(Team& team) noexcept : team_(team) {}

    /// Without a list, the whole team.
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

    void on_note(Member& sender, const Note& note, ucs::Bytes payload);
    void on_addition() noexcept { whole_.reset(); }
    std::vector<Outcome> retire_groups_of(const Member& member);

private:
    Failure run_rounds(Group& group, Note::Kind kind, std::span<std::byte> records, Failure failure,
                       ucs::Time deadline);
    Failure hear(Group& group, Member& from, const Note& expected, std::span<std::byte> records,
                 ucs::Time deadline);
    bool has_anyone_succeeded(Group& group);
    void end(Group& group, bool succeeded);
    bool try_to_answer(Member& asker, const Note& question) noexcept;

    Team& team_;
    std::shared_ptr<Group> whole_;
    std::unordered_map<GroupId, std::shared_ptr<Group>> groups_;
    std::unordered_set<GroupId> retired_;
    std::vector<Note> questions_; ///< about collectives that have not ended here
};

} // namespace weft::team
