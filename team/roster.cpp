#include "team/roster.hpp"

#include "team/team.hpp"
#include "ucs/log.hpp"

namespace weft::team {

namespace {

constexpr unsigned note_id = 0;

// A member's device writes to our regions until its channel has ended. If it is running, its
// service thread confirms that at once. If it is stopped, our hang-up is waiting for it by the time
// that a removal returns, and it polls before its next operation, which is later than
// `catch_up_interval`.
constexpr ucs::Duration rdma_removal_time = std::chrono::seconds(1);
constexpr ucs::Duration catch_up_interval = rdma_removal_time / 4;

// Other members may keep a worker busy for ever.
constexpr unsigned most_draining_polls = 256;

constexpr auto id_of = [](const std::shared_ptr<Member>& member) { return member->id; };

void append_card(std::vector<std::byte>& bytes, const Card& card, ucs::Bytes address) {
    append(bytes, Card{card.incarnation, card.id, static_cast<std::uint32_t>(address.size())});
    bytes.insert(bytes.end(), address.begin(), address.end());
}

template <class Visit>
void for_each_card(ucs::Bytes bytes, Visit&& visit) {
    while (!bytes.empty()) {
        const std::optional<Card> card = take<Card>(bytes);
        if (!card || card->address_size > bytes.size() || card->id == WEFT_ANY_MEMBER)
            throw ucs::Error(UCS_ERR_IO_ERROR, "a list of members is malformed");
        visit(*card, std::vector(bytes.begin(), bytes.begin() + card->address_size));
        bytes = bytes.subspan(card->address_size);
    }
}

} // namespace

Roster::Roster(Team& team) : team_(team) {
    const ucp_am_handler_param_t handler{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                       UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                       UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                         .id = note_id,
                                         .cb = on_message,
                                         .arg = this};
    check(ucp_worker_set_am_recv_handler(team.worker(), &handler));
    std::vector<std::byte> address = address_of_worker(team.worker());
    self_ = record_of(PaddedAddress(address).worker_id()).get();
    self_->address = std::move(address);
}

Status Roster::on_message(void* roster, const void* header, std::size_t header_size, void* data,
                          std::size_t size, const ucp_am_recv_param_t* param) noexcept {
    auto& self = *static_cast<Roster*>(roster);
    const auto note = ucs::read_as<Note>({static_cast<const std::byte*>(header), header_size});
    if (!note || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
        return UCS_OK;
    try {
        self.on_note(*note, {static_cast<const std::byte*>(data), size});
    } catch (const std::exception& error) {
        WEFT_LOG(error, "giving up on a member of the team: {}", error.what());
        if (const auto sender = self.known_.find(note->sender); sender != self.known_.end())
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
        if (member->id != WEFT_ANY_MEMBER && member->id != entry.id)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "members {} and {} are the same process",
                             member->id, entry.id);
        member->id = entry.id;
        member->address = entry.address;
        if (entry.lost)
            member->status = UCS_ERR_CONNECTION_RESET;
        connect(*member);
        members_.insert(std::ranges::lower_bound(members_, entry.id, {}, id_of), member);
        if (member->is_lost()) {
            ++lost_count_;
            team_.transfers.end_receives(*member);
        }
        greeters_.erase(entry.id);
        correct_beliefs(*member);
    }
    team_.collectives.on_addition();
}

std::optional<Status> Roster::take_admission(weft_member_t id, bool instead) {
    for (auto next = admissions_.lower_bound(id); next != admissions_.end() && next->first == id;) {
        const auto [status, address] = std::move(admissions_.extract(next++).mapped());
        if (status != UCS_OK)
            return status;
        if (!removed_.contains(PaddedAddress(address).worker_id()))
            return admit(std::array{Entry{id, address}}), UCS_OK;
    }
    const auto greeter = greeters_.find(id);
    if (!instead || greeter == greeters_.end())
        return std::nullopt;
    return admit(std::array{Entry{id, record_of(greeter->second)->address}}), UCS_OK;
}

void Roster::announce_admission(weft_member_t id, Status status) {
    std::vector<std::byte> card;
    append_card(card, {0, id}, status == UCS_OK ? get(id)->address : ucs::Bytes());
    for (const std::shared_ptr<Member>& member : members_)
        if (member.get() != self_ && member->id != id)
            tell(*member, {.kind = Note::Kind::admission, .status = status}, card);
}

// It may have been brought in by somebody who had yet to remove these.
void Roster::correct_beliefs(Member& newcomer) noexcept {
    for (const Incarnation believed : std::exchange(newcomer.believes_in, {}))
        if (removed_.contains(believed))
            tell(newcomer, {.subject = believed, .kind = Note::Kind::dropped});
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
    for (const Outcome& outcome : team_.collectives.retire_groups_of(*member))
        append(outcomes, outcome);
    if (member->endpoint != nullptr)
        weft_ep_cancel(member->endpoint, WEFT_CANCEL_PEER, UCS_ERR_CANCELED);
    for (const std::shared_ptr<Member>& other : members_) {
        other->dropped.erase(member->incarnation);
        if (other.get() != self_)
            tell(*other, {.subject = member->incarnation, .kind = Note::Kind::dropped}, outcomes);
    }

    lost_count_ -= member->is_lost() ? 1 : 0;
    members_.erase(std::ranges::lower_bound(members_, id, {}, id_of));
    known_.erase(member->incarnation);
    if (!member->is_lost())
        member->status = UCS_ERR_CANCELED;
    member->unlink();
    team_.transfers.end_receives_from(*member);
    team_.regions.forget(*member);
    weft_tag_discard(team_.worker(), member->tag());
    if (member->endpoint != nullptr)
        shut_out(*member);
}

void Roster::shut_out(Member& member) {
    ucp_ep_h endpoint = std::exchange(member.endpoint, nullptr);
    const std::optional<RemoteNotices> its_notices = std::exchange(member.notices, std::nullopt);
    if (its_notices)
        its_notices->post(self_->incarnation);
    const ucp_request_param_t defaults{};
    Status status = UCS_OK;
    // A member without keys can do no harm, and the queued note may be its only way to hear of its
    // removal. So its connection stays.
    if (its_notices || member.notes_unsent == 0) {
        const bool has_rdma = its_notices && (weft_ep_query_flags(endpoint) & WEFT_EP_RDMA) != 0;
        // This pushes the note out of a transport that buffers.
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

void Roster::catch_up() noexcept {
    if (const ucs::Time now = ucs::coarse_now(); now - caught_up_at_ >= catch_up_interval) {
        caught_up_at_ = now;
        drain();
    }
}

void Roster::send_roster(std::span<const Entry> newcomers) {
    std::vector<std::byte> cards;
    // The incarnation of one that is lost is left out, to say so.
    for (const std::shared_ptr<Member>& member : members_)
        append_card(cards, {member->is_lost() ? 0 : member->incarnation, member->id},
                    member->address);
    for (const Entry& newcomer : newcomers)
        if (newcomer.id != self_->id)
            tell(*get(newcomer.id), {.kind = Note::Kind::roster}, cards);
}

void Roster::say_hello() {
    std::vector<std::byte> cards;
    for (const std::shared_ptr<Member>& member : members_)
        append_card(cards, {member->incarnation, member->id},
                    member.get() == self_ ? member->address : ucs::Bytes());
    for (const std::shared_ptr<Member>& member : members_)
        if (member.get() != self_)
            tell(*member, {.kind = Note::Kind::hello}, cards);
}

void Roster::tell(Member& member, Note note, ucs::Bytes payload) noexcept {
    if (member.endpoint == nullptr)
        return;
    note.sender = self_->incarnation;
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
        ucs_status_ptr_t posted = ucp_am_send_nbx(member.endpoint, note_id, &note, sizeof note,
                                                  outgoing.payload.data(), payload.size(), &param);
        status = UCS_PTR_STATUS(posted);
        if (status == UCS_INPROGRESS) {
            outgoing.unlink();
            outgoing.to = member.shared_from_this();
            ++member.notes_unsent;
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
    --member->notes_unsent;
    if (status != UCS_OK && status != UCS_ERR_CANCELED)
        roster.lose(*member, status);
}

void Roster::on_note(const Note& note, ucs::Bytes payload) {
    const auto known = known_.find(note.sender);
    if (known == known_.end() && removed_.contains(note.sender))
        return;
    Member& sender = known != known_.end() ? *known->second : *record_of(note.sender);
    if (note.kind == Note::Kind::roster) {
        std::vector<Entry> entries;
        for_each_card(payload, [&](const Card& card, std::vector<std::byte> address) {
            entries.push_back({card.id, std::move(address), card.incarnation == 0});
        });
        received_ = std::move(entries);
    } else if (note.kind == Note::Kind::hello) {
        on_hello(sender, payload);
    } else if (note.kind == Note::Kind::admission) {
        for_each_card(payload, [&](const Card& card, std::vector<std::byte> address) {
            admissions_.insert({card.id, {status_from(note.status), std::move(address)}});
        });
    } else if (note.kind != Note::Kind::dropped) {
        team_.collectives.on_note(sender, note, payload);
    } else if (note.subject == self_->incarnation) {
        lose(sender, UCS_ERR_REJECTED);
    } else if (!removed_.contains(note.subject)) {
        std::vector<Outcome>& outcomes = sender.dropped[note.subject];
        while (const std::optional<Outcome> outcome = take<Outcome>(payload))
            outcomes.push_back(*outcome);
    }
}

void Roster::on_hello(Member& sender, ucs::Bytes payload) {
    const bool admitted = sender.id != WEFT_ANY_MEMBER;
    for_each_card(payload, [&](const Card& card, std::vector<std::byte> address) {
        sender.believes_in.push_back(card.incarnation);
        if (card.incarnation == sender.incarnation && !admitted) {
            sender.address = std::move(address);
            greeters_[card.id] = sender.incarnation;
        }
    });
    if (admitted)
        correct_beliefs(sender);
}

} // namespace weft::team
