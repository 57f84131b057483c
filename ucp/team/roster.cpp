#include "ucp/team/roster.hpp"

#include "ucp/proto/tag.hpp"
#include "ucp/team/team.hpp"

namespace weft::ucp::team {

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

void end_operations(const Member& member, Status status) noexcept {
    Peer& peer = member.endpoint->peer();
    peer.end_all_requests(status);
}

/// A note on its way, with the bytes that it needs until then.
struct Outgoing {
    std::shared_ptr<Member> to;
    std::vector<std::byte> payload;
};

} // namespace

Roster::Roster(Team& team) : team_(team) {
    const ucp_am_recv_callback_t on_message = [](void* argument, const void* header,
                                                 std::size_t header_size, void* data,
                                                 std::size_t size,
                                                 const ucp_am_recv_param_t* param) {
        auto& roster = *static_cast<Roster*>(argument);
        const auto note = ucs::read_as<Note>({static_cast<const std::byte*>(header), header_size});
        if (!note || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
            return UCS_OK;
        try {
            roster.on_note(*note, {static_cast<const std::byte*>(data), size});
        } catch (const std::exception& error) {
            WEFT_LOG(error, "giving up on a member of the team: {}", error.what());
            if (const auto sender = roster.known_.find(note->sender); sender != roster.known_.end())
                roster.lose(*sender->second, UCS_ERR_IO_ERROR);
        }
        return UCS_OK;
    };
    am::set_handler(team.worker(), note_id, {.callback = on_message, .argument = this});
    self_ = record_of(team.worker().id()).get();
    self_->address = team.worker().address(false).pack();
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
    try {
        if (!member.is_lost())
            member.endpoint = &team_.worker().peers.open(
                Address::unpack(member.address), {.guarded = true, .on_failure = on_failure});
    } catch (const ucs::Error& error) {
        WEFT_LOG(error, "member {} of the team can't be reached: {}", member.id, error.what());
        member.status = error.status();
    }
}

void Roster::admit(std::span<const Entry> entries) {
    members_.reserve(members_.size() + entries.size());
    for (const Entry& entry : entries) {
        if (find(entry.id) != nullptr)
            continue;
        const std::shared_ptr<Member>& member = record_of(Address::unpack(entry.address).worker);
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
        if (!removed_.contains(Address::unpack(address).worker))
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
    end_operations(member, status);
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
        end_operations(*member, UCS_ERR_CANCELED);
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
    tag::discard_unexpected(team_.worker(), member->tag());
    if (member->endpoint != nullptr)
        shut_out(*member);
}

void Roster::shut_out(Member& member) {
    const std::shared_ptr<Peer> peer = member.endpoint->peer().shared_from_this();
    const OwnedKey its_notices = std::move(member.notices);
    if (its_notices)
        RemovalNotices::post(*its_notices, self_->incarnation);
    const bool has_rdma = its_notices && peer->status() == UCS_OK &&
                          peer->channel().attributes().copier == uct::Copier::device;
    let_go(std::exchange(member.endpoint, nullptr)->close({}));
    // One without keys can do no harm, and may have no other way to hear of its removal.
    if (!its_notices && member.notes_unsent != 0)
        return;
    peer->fail_explained(UCS_ERR_CANCELED);
    if (its_notices)
        team_.worker().context().ban(member.incarnation);
    if (has_rdma)
        team_.wait_until(ucs::never, [&, end = ucs::now() + rdma_removal_time] {
            return peer->paths.all().empty() || ucs::now() >= end;
        });
}

void Roster::drain() noexcept {
    team_.wake_thread();
    for (unsigned polls = 0; polls < most_draining_polls && team_.worker().progress() != 0;
         ++polls) {
    }
}

void Roster::read_notices() noexcept {
    notices.mark_as_read();
    const auto has_removed_us = [&](const Member& member) {
        return &member != self_ && !member.is_lost() && notices.is_removed_by(member.incarnation);
    };
    // Copies that are under way end first. What the member sent before the removal still counts.
    for (const std::shared_ptr<Member>& member : members_)
        if (has_removed_us(*member) && member->endpoint->peer().one_sided.requests != 0)
            member->endpoint->end_requests(UCS_ERR_REJECTED);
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
    if (member.endpoint == nullptr || member.endpoint->status() != UCS_OK)
        return;
    note.sender = self_->incarnation;
    const am::Outgoing message{note_id, ucs::bytes_of(note), am::Protocol::eager};
    if (payload.empty() && member.endpoint->can_send_at_once(0) &&
        am::send(*member.endpoint, message, {}, {.immediate_only = true}) == nullptr)
        return;
    const ucp_send_nbx_callback_t on_sent = [](void* request, Status status, void* argument) {
        const std::unique_ptr<Outgoing> sent(static_cast<Outgoing*>(argument));
        --sent->to->notes_unsent;
        if (status != UCS_OK && status != UCS_ERR_CANCELED)
            sent->to->team.roster.lose(*sent->to, status);
        let_go(request);
    };
    Status status = UCS_ERR_NO_MEMORY;
    try {
        auto outgoing = std::make_unique<Outgoing>(
            Outgoing{known_.at(member.incarnation), {payload.begin(), payload.end()}});
        ucs_status_ptr_t posted =
            am::send(*member.endpoint, message, {outgoing->payload.data(), payload.size()},
                     {.callback = {Callback::Shape::send_nbx, on_sent, outgoing.get()}});
        status = UCS_PTR_STATUS(posted);
        if (status == UCS_INPROGRESS)
            ++outgoing.release()->to->notes_unsent;
    } catch (const std::exception&) {
        WEFT_LOG(error, "out of memory for a message to member {} of the team", member.id);
    }
    if (UCS_STATUS_IS_ERR(status))
        lose(member, status);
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
            admissions_.insert({card.id, {wire::status_from(note.status), std::move(address)}});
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

} // namespace weft::ucp::team
