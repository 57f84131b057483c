#include "team/groups.hpp"

#include "team/team.hpp"

#include <cassert>

namespace weft::team {

namespace {

using Failure = Groups::Failure;

GroupId hash_of(const Members& members) noexcept {
    // Incarnations are random already.
    GroupId hash = 0;
    for (const std::shared_ptr<Member>& member : members)
        hash = hash * 0x9e3779b97f4a7c15 + member->incarnation;
    return hash;
}

/// Takes the message of a collective's round, or the answer to a question, if that has come.
std::optional<ControlMessage> take_message(Member& from, const ControlHeader& expected) noexcept {
    const auto found = std::ranges::find_if(from.inbox, [&](const ControlMessage& message) {
        return message.header.group == expected.group && message.header.serial == expected.serial &&
               (message.header.kind == ControlHeader::Kind::answer) ==
                   (expected.kind == ControlHeader::Kind::answer) &&
               message.header.round == expected.round;
    });
    if (found == from.inbox.end())
        return std::nullopt;
    ControlMessage message = std::move(*found);
    from.inbox.erase(found);
    return message;
}

/// If that member has removed us, the failure names us, since the others have lost us and not it.
Failure loss_of(const Member& member, const Group& group) noexcept {
    return member.status == UCS_ERR_REJECTED
               ? Failure{UCS_ERR_CONNECTION_RESET, group.members[group.rank]->incarnation}
               : Failure{member.status, member.incarnation};
}

Failure first_loss_in(const Group& group) noexcept {
    const auto lost = std::ranges::find_if(group.members, &Member::is_lost);
    return lost != group.members.end() ? loss_of(**lost, group) : Failure{};
}

bool left_after_success(const Member& member, const Group& group) noexcept {
    for (const auto& [incarnation, outcomes] : member.dropped)
        for (const Outcome& outcome : outcomes)
            if (outcome.group == group.id && outcome.last_success == group.begun)
                return true;
    return false;
}

} // namespace

const Member* Group::find(Incarnation incarnation) const noexcept {
    const auto found = std::ranges::find(members, incarnation, &Member::incarnation);
    return found != members.end() ? found->get() : nullptr;
}

Failure Groups::silence_of(const Member& member, const Group& group) noexcept {
    if (member.is_lost())
        return loss_of(member, group);
    for (const auto& [incarnation, outcomes] : member.dropped)
        if (group.find(incarnation) != nullptr)
            return {UCS_ERR_CONNECTION_RESET, incarnation};
    return {};
}

Groups::GroupLock::GroupLock(std::shared_ptr<Group> group) : group_(std::move(group)) {
    if (std::exchange(group_->busy, true))
        throw ucs::Error(UCS_ERR_BUSY, "another thread is in a collective call of the same "
                                       "members; make such calls one at a time");
}

std::shared_ptr<Group> Groups::group(const weft_member_t* ids, std::size_t count) {
    if (ids == nullptr && whole_)
        return whole_;
    const Roster& roster = team_.roster;
    Members members = ids == nullptr ? roster.members() : Members();
    for (const weft_member_t id : std::span(ids, ids != nullptr ? count : 0))
        members.push_back(roster.get(id));
    std::ranges::sort(members, {}, &Member::id);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    const auto own = std::ranges::find(members, roster.self().id, &Member::id);
    if (own == members.end())
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "member {} is not in its own list; only those in it make the call",
                         roster.self().id);

    const GroupId id = hash_of(members);
    auto known = groups_.find(id);
    if (known == groups_.end()) {
        const auto rank = static_cast<std::size_t>(own - members.begin());
        known =
            groups_.emplace(id, std::make_shared<Group>(Group{id, std::move(members), rank})).first;
    }
    return ids == nullptr ? whole_ = known->second : known->second;
}

Failure Groups::receive_round(Group& group, Member& from, const ControlHeader& expected,
                              std::span<std::byte> records, ucs::Time deadline) {
    std::optional<ControlMessage> message;
    Failure failure;
    const bool in_time = team_.wait_until(deadline, [&] {
        if (!from.inbox.empty() && (message = take_message(from, expected)))
            return true;
        failure = group.retired ? first_loss_in(group) : silence_of(from, group);
        return static_cast<bool>(failure);
    });
    if (!message)
        return in_time ? failure : Failure{UCS_ERR_TIMED_OUT, from.incarnation};
    if (message->header.status != UCS_OK)
        return {status_from(message->header.status), message->header.subject};
    if (message->header.kind != expected.kind || message->payload.size() != records.size())
        return {UCS_ERR_INVALID_PARAM, 0};
    std::ranges::copy(message->payload, records.begin());
    return {};
}

Failure Groups::run_rounds(Group& group, ControlHeader::Kind kind, std::span<std::byte> records,
                           Failure failure, ucs::Time deadline) {
    const std::size_t size = group.members.size();
    const std::size_t record = records.size() / size;
    const auto before = [&](std::size_t places) -> Member& {
        return *group.members[group.rank + (places > group.rank ? size : 0) - places];
    };
    assert(group.busy);
    ControlHeader header{.group = group.id, .serial = ++group.begun, .kind = kind};
    for (std::size_t distance = 1; distance < size; distance *= 2, ++header.round) {
        const std::size_t share = std::min(distance, size - distance) * record;
        header.status = failure.status;
        header.subject = failure.culprit;
        team_.roster.send_control(before(distance), header,
                                  failure ? ucs::Bytes() : records.first(share));
        if (!failure)
            failure = receive_round(group, before(size - distance), header,
                                    records.subspan(distance * record, share), deadline);
    }
    // The caller may go off to compute, and a control message that is queued would wait for it.
    for (std::size_t distance = 1; distance < size; distance *= 2)
        team_.wait_until(deadline, [&member = before(distance)] {
            return member.unsent_controls == 0 || member.is_lost();
        });
    end(group, !failure);
    return failure;
}

void Groups::end(Group& group, bool succeeded) {
    group.ended = group.begun;
    if (succeeded)
        group.last_success = group.begun;
    if (!questions_.empty())
        std::erase_if(questions_, [&](const ControlHeader& question) {
            const Member* asker =
                question.group == group.id ? group.find(question.sender) : nullptr;
            return asker != nullptr && try_to_answer(*team_.roster.get(asker->id), question);
        });
}

bool Groups::try_to_answer(Member& asker, const ControlHeader& question) noexcept {
    const auto known = groups_.find(question.group);
    if (known == groups_.end() || known->second->ended < question.serial)
        return false;
    const bool succeeded = known->second->last_success == question.serial;
    team_.roster.send_control(asker, {.group = question.group,
                                      .serial = question.serial,
                                      .kind = ControlHeader::Kind::answer,
                                      .status = succeeded ? UCS_OK : UCS_ERR_CONNECTION_RESET});
    return true;
}

bool Groups::has_any_member_succeeded(Group& group) {
    ControlHeader header{
        .group = group.id, .serial = group.begun, .kind = ControlHeader::Kind::question};
    for (const std::shared_ptr<Member>& member : group.members)
        team_.roster.send_control(*member, header);
    header.kind = ControlHeader::Kind::answer;
    bool succeeded = false;
    for (const std::shared_ptr<Member>& member : group.members) {
        std::optional<ControlMessage> answer;
        team_.wait_until(ucs::never, [&] {
            return (answer = take_message(*member, header)) || group.retired ||
                   silence_of(*member, group);
        });
        succeeded = succeeded || (answer && answer->header.status == UCS_OK) ||
                    left_after_success(*member, group);
    }
    return succeeded;
}

Failure Groups::barrier(Group& group, Failure failure, ucs::Time deadline) {
    if (!failure && team_.roster.any_lost() != nullptr)
        failure = first_loss_in(group);
    // If we enter with a failure, nobody can succeed, and there is no need to ask.
    const bool doomed = static_cast<bool>(failure);
    failure = run_rounds(group, ControlHeader::Kind::arrival, {}, failure, deadline);
    if (!failure || doomed || failure.culprit == 0 || deadline != ucs::never ||
        !has_any_member_succeeded(group))
        return failure;
    group.last_success = group.begun;
    return {};
}

// A member answers the question only once the collective has ended there.
void Groups::await_survivors(Group& group) {
    if (group.last_success != group.begun)
        has_any_member_succeeded(group);
}

Failure Groups::allgather(Group& group, std::span<std::byte> records) {
    return run_rounds(group, ControlHeader::Kind::records, records, first_loss_in(group),
                      ucs::never);
}

void Groups::raise(const Group& group, const Failure& failure) {
    const auto culprit = std::ranges::find(group.members, failure.culprit, &Member::incarnation);
    if (culprit == group.members.end())
        throw ucs::Error(failure.status, "the members are in different collective calls; all must "
                                         "make the same ones, in the same order");
    Member& member = **culprit;
    if (&member == &team_.roster.self())
        throw ucs::Error(failure.status,
                         "the other members have removed or lost this one; destroy the team, "
                         "and join it again");
    team_.roster.lose(member, failure.status);
    throw ucs::Error(failure.status,
                     "member {} is lost ({}); have every other member remove it with "
                     "weft_team_remove, and try again",
                     member.id, ucs_status_string(failure.status));
}

void Groups::on_control(Member& sender, const ControlHeader& header, ucs::Bytes payload) {
    if (!retired_.empty() && retired_.contains(header.group))
        return;
    if (header.kind == ControlHeader::Kind::revoked)
        team_.collectives.on_revoked(header.group, status_from(header.status));
    else if (header.kind != ControlHeader::Kind::question)
        sender.inbox.push_back({header, {payload.begin(), payload.end()}});
    else if (!try_to_answer(sender, header))
        questions_.push_back(header);
}

std::vector<Outcome> Groups::retire_groups_of(const Member& member) {
    std::vector<Outcome> outcomes;
    for (const auto& [id, group] : groups_) {
        if (group->find(member.incarnation) != nullptr) {
            outcomes.push_back({id, group->last_success});
            retired_.insert(id);
            group->retired = true;
        }
    }
    whole_.reset();
    const auto is_retired = [&](const ControlHeader& header) {
        return retired_.contains(header.group);
    };
    std::erase_if(groups_, [](const auto& entry) { return entry.second->retired; });
    std::erase_if(questions_, is_retired);
    for (const std::shared_ptr<Member>& other : team_.roster.members())
        std::erase_if(other->inbox,
                      [&](const ControlMessage& message) { return is_retired(message.header); });
    return outcomes;
}

} // namespace weft::team
