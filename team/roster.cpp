#include "team/roster.hpp"

#include "team/team.hpp"
#include "ucs/log.hpp"

#include <cassert>

namespace weft::team {

namespace {

constexpr unsigned control_am_id = 0;

// A member's device writes to our regions until its channel has ended. If it is running, its
// service thread confirms that at once. If it is stopped, our hang-up is waiting for it by the time
// that a removal returns, and it polls before its next operation, which is later than
// `longest_poll_gap`.
constexpr ucs::Duration rdma_removal_time = std::chrono::seconds(1);
constexpr ucs::Duration longest_poll_gap = rdma_removal_time / 4;

// Draining needs a limit, since other members may keep the worker busy for ever.
constexpr unsigned most_draining_polls = 256;

constexpr auto id_of = [](const std::shared_ptr<Member>& member) { return member->id; };

void append_member(std::vector<std::byte>& bytes, const MemberInfo& info, ucs::Bytes address) {
    append(bytes,
           MemberInfo{info.incarnation, info.id, static_cast<std::uint32_t>(address.size())});
    bytes.insert(bytes.end(), address.begin(), address.end());
}

template <class Visit>
void for_each_member(ucs::Bytes bytes, Visit&& visit) {
    while (!bytes.empty()) {
        const std::optional<MemberInfo> info = take<MemberInfo>(bytes);
        if (!info || info->address_size > bytes.size() || info->id == WEFT_ANY_MEMBER)
            throw ucs::Error(UCS_ERR_IO_ERROR, "a list of members is malformed");
        visit(*info, std::vector(bytes.begin(), bytes.begin() + info->address_size));
        bytes = bytes.subspan(info->address_size);
    }
}

} // namespace

Roster::Roster(Team& team) : team_(team) {
    const ucp_am_handler_param_t handler{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                       UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                       UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                         .id = control_am_id,
                                         .cb = on_message,
                                         .arg = this};
    check(ucp_worker_set_am_recv_handler(team.worker(), &handler));
    std::vector<std::byte> address = address_of_worker(team.worker());
    self_ = record_of(PaddedAddress(address).worker_id()).get();
    self_->address = std::move(address);
}

Status Roster::on_message(void* roster, const void* header_bytes, std::size_t header_size,
                          void* data, std::size_t size, const ucp_am_recv_param_t* param) noexcept {
    auto& self = *static_cast<Roster*>(roster);
    const auto header =
        ucs::read_as<ControlHeader>({static_cast<const std::byte*>(header_bytes), header_size});
    if (!header || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
        return UCS_OK;
    try {
        self.on_control(*header, {static_cast<const std::byte*>(data), size});
    } catch (const std::exception& error) {
        WEFT_LOG(error, "giving up on a member of the team: {}", error.what());
        if (const auto sender = self.known_.find(header->sender); sender != self.known_.end())
            self.lose(*sender->second, UCS_ERR_IO_ERROR);
    }
    return UCS_OK;
}

const std::shared_ptr<Member>* Roster::search(weft_member_t id) const noexcept {
    const auto found = std::ranges::lower_bound(members_, id, {}, id_of);
    return found != members_.end() && (*found)->id == id ? &*found : nullptr;
}

const std::shared_ptr<Member>& Roster::throw_unknown(weft_member_t id) {
    throw ucs::Error(UCS_ERR_NO_ELEM, "the team has no member {}; weft_team_members lists them",
                     id);
}

const Member* Roster::any_lost() const noexcept {
    return lost_count_ == 0 ? nullptr : std::ranges::find_if(members_, &Member::is_lost)->get();
}

const std::shared_ptr<Member>& Roster::record_of(Incarnation incarnation) {
    if (const auto found = known_.find(incarnation); found != known_.end())
        return found->second;
    return known_.emplace(incarnation, std::make_shared<Member>(team_, incarnation)).first->second;
}

void Roster::connect(Member& member) {
    const ucp_err_handler_t on_failure{[](void* argument, ucp_ep_h, Status status) {
                                           auto& lost = *static_cast<Member*>(argument);
                                           lost.team.roster.lose(lost, status);
                                       },
                                       &member};
    if (member.is_lost())
        return;
    PaddedAddress address(member.address);
    const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                               UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                               UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                 .address = address.get(),
                                 .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                 .err_handler = on_failure};
    if (const Status status = ucp_ep_create(team_.worker(), &params, &member.endpoint);
        status != UCS_OK) {
        WEFT_LOG(error, "member {} of the team can't be reached, and is lost", member.id);
        member.status = status;
        return;
    }
    member.sends_in_place =
        &member == self_ || (weft_ep_query_flags(member.endpoint) & WEFT_EP_SHARED_MEMORY) != 0;
}

void Roster::admit(std::span<const Entry> entries) {
    members_.reserve(members_.size() + entries.size());
    for (const Entry& entry : entries) {
        if (find(entry.id) != nullptr)
            continue;
        const std::shared_ptr<Member>& member = record_of(PaddedAddress(entry.address).worker_id());
        if (member->state != Member::State::unadmitted)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "members {} and {} are the same process",
                             member->id, entry.id);
        member->id = entry.id;
        member->state = Member::State::admitted;
        member->address = entry.address;
        if (entry.lost)
            member->status = UCS_ERR_CONNECTION_RESET;
        connect(*member);
        members_.insert(std::ranges::lower_bound(members_, entry.id, {}, id_of), member);
        if (member->is_lost()) {
            ++lost_count_;
            team_.transfers.end_receives(*member);
        }
        hello_senders_.erase(entry.id);
        report_removals(*member);
    }
    team_.groups.on_addition();
}

std::optional<Status> Roster::take_admission(weft_member_t id, bool accept_hello) {
    for (auto next = admissions_.lower_bound(id); next != admissions_.end() && next->first == id;) {
        const auto [status, address] = std::move(admissions_.extract(next++).mapped());
        if (status != UCS_OK)
            return status;
        if (!removed_.contains(PaddedAddress(address).worker_id()))
            return admit(std::array{Entry{id, address}}), UCS_OK;
    }
    const auto hello_sender = hello_senders_.find(id);
    if (!accept_hello || hello_sender == hello_senders_.end())
        return std::nullopt;
    return admit(std::array{Entry{id, record_of(hello_sender->second)->address}}), UCS_OK;
}

void Roster::announce_admission(weft_member_t id, Status status) {
    std::vector<std::byte> info;
    append_member(info, {0, id}, status == UCS_OK ? get(id)->address : ucs::Bytes());
    for (const std::shared_ptr<Member>& member : members_)
        if (member.get() != self_ && member->id != id)
            send_control(*member, {.kind = ControlHeader::Kind::admission, .status = status}, info);
}

// A newcomer's roster may come from a member that had yet to make some of our removals.
void Roster::report_removals(Member& newcomer) noexcept {
    for (const Incarnation listed : std::exchange(newcomer.listed_members, {}))
        if (removed_.contains(listed))
            send_control(newcomer, {.subject = listed, .kind = ControlHeader::Kind::dropped});
}

void Roster::lose(Member& member, Status status) noexcept {
    if (member.is_lost())
        return;
    WEFT_LOG(diag, "member {} of the team is lost: {}", member.id, ucs_status_string(status));
    member.status = status;
    if (member.endpoint == nullptr)
        return;
    ++lost_count_;
    weft_ep_cancel(member.endpoint, WEFT_CANCEL_PEER, status);
    team_.transfers.end_receives(member);
}

void Roster::remove(weft_member_t id) {
    const std::shared_ptr<Member> member = get(id);
    if (member.get() == self_)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "member {} can't remove itself; it leaves by weft_team_destroy", id);
    removed_.insert(member->incarnation);
    std::vector<std::byte> outcomes;
    for (const Outcome& outcome : team_.groups.retire_groups_of(*member)) {
        append(outcomes, outcome);
        for (const std::shared_ptr<Member>& sender : members_)
            team_.collectives.discard_messages(outcome.group, *sender);
    }
    if (member->endpoint != nullptr)
        weft_ep_cancel(member->endpoint, WEFT_CANCEL_PEER, UCS_ERR_CANCELED);
    for (const std::shared_ptr<Member>& other : members_) {
        other->dropped.erase(member->incarnation);
        if (other.get() != self_)
            send_control(*other,
                         {.subject = member->incarnation, .kind = ControlHeader::Kind::dropped},
                         outcomes);
    }

    lost_count_ -= member->is_lost() ? 1 : 0;
    members_.erase(std::ranges::lower_bound(members_, id, {}, id_of));
    known_.erase(member->incarnation);
    assert(member->state == Member::State::admitted);
    member->state = Member::State::removed;
    if (!member->is_lost())
        member->status = UCS_ERR_CANCELED;
    member->unlink();
    team_.transfers.end_receives_from(*member);
    team_.regions.forget(*member);
    team_.collectives.on_removal();
    weft_tag_discard(team_.worker(), member->tag());
    if (member->endpoint != nullptr)
        revoke(*member);
}

void Roster::revoke(Member& member) {
    assert(member.state == Member::State::removed && member.accesses.empty());
    ucp_ep_h endpoint = std::exchange(member.endpoint, nullptr);
    const std::optional<RemoteNotices> its_notices = std::exchange(member.notices, std::nullopt);
    if (its_notices)
        its_notices->post(self_->incarnation);
    const ucp_request_param_t defaults{};
    Status status = UCS_OK;
    // A member without keys can do no harm, and the queued control message may be its only way to
    // hear of its removal. So its connection stays.
    if (its_notices || member.unsent_controls == 0) {
        const bool has_rdma = its_notices && (weft_ep_query_flags(endpoint) & WEFT_EP_RDMA) != 0;
        // This pushes the control message out of a transport that buffers.
        free_request(ucp_ep_flush_nbx(endpoint, &defaults));
        status = weft_ep_revoke(endpoint);
        const ucs::Time end = ucs::now() + rdma_removal_time;
        team_.wait_until(ucs::never, [&] {
            return !has_rdma || (weft_ep_query_flags(endpoint) & WEFT_EP_CONNECTED) == 0 ||
                   ucs::now() >= end;
        });
    }
    free_request(ucp_ep_close_nbx(endpoint, &defaults));
    check(status);
}

void Roster::drain() noexcept {
    team_.wake_thread();
    for (unsigned polls = 0;
         polls < most_draining_polls && ucp_worker_progress(team_.worker()) != 0; ++polls) {
    }
}

void Roster::read_notices() noexcept {
    notices.mark_as_read();
    const auto has_removed_us = [&](const Member& member) {
        return &member != self_ && !member.is_lost() && notices.is_removed_by(member.incarnation);
    };
    // Copies that are under way end first. What the member sent before the removal still counts.
    for (const std::shared_ptr<Member>& member : members_)
        if (has_removed_us(*member) && member->endpoint != nullptr && !member->accesses.empty())
            weft_ep_cancel(member->endpoint, WEFT_CANCEL_ENDPOINT, UCS_ERR_REJECTED);
    drain();
    for (const std::shared_ptr<Member>& member : members_)
        if (has_removed_us(*member))
            lose(*member, UCS_ERR_REJECTED);
}

void Roster::poll_if_overdue() noexcept {
    if (const ucs::Time now = ucs::coarse_now(); now - drained_at_ >= longest_poll_gap) {
        drained_at_ = now;
        drain();
    }
}

void Roster::send_roster(std::span<const Entry> newcomers) {
    std::vector<std::byte> infos;
    // An incarnation of zero marks a lost member.
    for (const std::shared_ptr<Member>& member : members_)
        append_member(infos, {member->is_lost() ? 0 : member->incarnation, member->id},
                      member->address);
    for (const Entry& newcomer : newcomers)
        if (newcomer.id != self_->id)
            send_control(*get(newcomer.id), {.kind = ControlHeader::Kind::roster}, infos);
}

void Roster::say_hello() {
    std::vector<std::byte> infos;
    for (const std::shared_ptr<Member>& member : members_)
        append_member(infos, {member->incarnation, member->id},
                      member.get() == self_ ? member->address : ucs::Bytes());
    for (const std::shared_ptr<Member>& member : members_)
        if (member.get() != self_)
            send_control(*member, {.kind = ControlHeader::Kind::hello}, infos);
}

void Roster::send_control(Member& member, ControlHeader header, ucs::Bytes payload) noexcept {
    if (member.endpoint == nullptr)
        return;
    header.sender = self_->incarnation;
    Status status = UCS_ERR_NO_MEMORY;
    try {
        if (spare_outgoing_.empty())
            spare_outgoing_.push_back(outgoing_.emplace_back());
        Outgoing& outgoing = spare_outgoing_.front();
        outgoing.payload.assign(payload.begin(), payload.end());
        ucp_request_param_t param; // UCP reads only the fields that the mask names
        param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                             UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
        param.memory_type = UCS_MEMORY_TYPE_HOST;
        param.flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_COPY_HEADER;
        param.cb.send = on_sent;
        param.user_data = &outgoing;
        ucs_status_ptr_t posted =
            ucp_am_send_nbx(member.endpoint, control_am_id, &header, sizeof header,
                            outgoing.payload.data(), payload.size(), &param);
        status = UCS_PTR_STATUS(posted);
        if (status == UCS_INPROGRESS) {
            outgoing.unlink();
            outgoing.to = member.shared_from_this();
            ++member.unsent_controls;
        }
    } catch (const std::bad_alloc&) {
        WEFT_LOG(error, "out of memory for a message to member {} of the team", member.id);
    }
    if (UCS_STATUS_IS_ERR(status))
        lose(member, status);
}

void Roster::on_sent(void* request, Status status, void* outgoing) noexcept {
    ucp_request_free(request);
    auto& sent = *static_cast<Outgoing*>(outgoing);
    const std::shared_ptr<Member> member = std::move(sent.to);
    Roster& roster = member->team.roster;
    sent.payload = std::vector<std::byte>();
    roster.spare_outgoing_.push_back(sent);
    --member->unsent_controls;
    if (status != UCS_OK && status != UCS_ERR_CANCELED)
        roster.lose(*member, status);
}

void Roster::on_control(const ControlHeader& header, ucs::Bytes payload) {
    const auto known = known_.find(header.sender);
    if (known == known_.end() && removed_.contains(header.sender))
        return;
    Member& sender = known != known_.end() ? *known->second : *record_of(header.sender);
    if (header.kind == ControlHeader::Kind::roster) {
        std::vector<Entry> entries;
        for_each_member(payload, [&](const MemberInfo& info, std::vector<std::byte> address) {
            entries.push_back({info.id, std::move(address), info.incarnation == 0});
        });
        received_ = std::move(entries);
    } else if (header.kind == ControlHeader::Kind::hello) {
        on_hello(sender, payload);
    } else if (header.kind == ControlHeader::Kind::admission) {
        for_each_member(payload, [&](const MemberInfo& info, std::vector<std::byte> address) {
            admissions_.insert({info.id, {status_from(header.status), std::move(address)}});
        });
    } else if (header.kind != ControlHeader::Kind::dropped) {
        team_.groups.on_control(sender, header, payload);
    } else if (header.subject == self_->incarnation) {
        lose(sender, UCS_ERR_REJECTED);
    } else if (!removed_.contains(header.subject)) {
        std::vector<Outcome>& outcomes = sender.dropped[header.subject];
        while (const std::optional<Outcome> outcome = take<Outcome>(payload))
            outcomes.push_back(*outcome);
    } else {
        // It may have gone on with a collective after our removal, and has now sent its last.
        while (const std::optional<Outcome> outcome = take<Outcome>(payload))
            team_.collectives.discard_messages(outcome->group, sender);
    }
}

void Roster::on_hello(Member& sender, ucs::Bytes payload) {
    const bool admitted = sender.state == Member::State::admitted;
    for_each_member(payload, [&](const MemberInfo& info, std::vector<std::byte> address) {
        sender.listed_members.push_back(info.incarnation);
        if (info.incarnation == sender.incarnation && !admitted) {
            sender.address = std::move(address);
            hello_senders_[info.id] = sender.incarnation;
        }
    });
    if (admitted)
        report_removals(sender);
}

} // namespace weft::team
