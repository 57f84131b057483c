#include "team/collectives.hpp"

#include "team/coll/communicator.hpp"
#include "team/team.hpp"

namespace weft::team {

namespace {

ucp_tag_t collective_tag(GroupId group, const Member& sender) noexcept {
    return (group + sender.incarnation) | collective_tag_bit;
}

} // namespace

/// One group's communicator, its messenger, and the collectives that have not ended on it.
class Collectives::Queue : public ucs::ListHook<> {
public:
    Queue(Collectives& owner, std::shared_ptr<Group> group)
        : owner_(owner), group_(std::move(group)),
          communicator_(owner.engine_, group_->rank, group_->members.size(), messenger, this) {}

    const Group& group() const noexcept { return *group_; }
    bool empty() const noexcept { return calls_.empty(); }
    void fail(Status status) noexcept { communicator_.fail(status); }

    /// Its operation must be set before the next `advance`.
    Operation*& push(const weft_collective_t& collective) {
        return calls_.emplace_back(Queued{collective}).operation;
    }
    void drop_newest() noexcept { calls_.pop_back(); }

    /// Gives how many have ended.
    unsigned advance() noexcept {
        unsigned ended = 0;
        for (; !empty(); ++ended) {
            Queued& first = calls_.front();
            const Status status = std::exchange(first.has_begun, true) ? communicator_.test()
                                                                       : start(first.collective);
            if (status == UCS_INPROGRESS)
                break;
            owner_.team_.batches.end(*first.operation, status);
            calls_.pop_front();
        }
        return ended;
    }

private:
    struct Queued {
        weft_collective_t collective;
        Operation* operation = nullptr;
        bool has_begun = false;
    };

    static Queue& from(void* context) noexcept { return *static_cast<Queue*>(context); }
    ucp_worker_h worker() const noexcept { return owner_.team_.worker(); }
    Member& member(coll::Rank rank) const noexcept { return *group_->members[rank]; }

    ucp_tag_t tag_from(coll::Rank rank) const noexcept {
        return collective_tag(group_->id, member(rank));
    }

    // The arguments have been checked, so it throws only for want of memory. The others count on
    // it.
    Status start(const weft_collective_t& collective) noexcept {
        try {
            return communicator_.start(collective);
        } catch (...) {
            communicator_.fail(coll::report_exception("a collective"));
            return communicator_.test();
        }
    }

    Status check(coll::Rank rank) const noexcept {
        const auto revoked = owner_.revoked_.find(group_->id);
        return revoked != owner_.revoked_.end() ? revoked->second
                                                : Groups::silence_of(member(rank), *group_).status;
    }

    void revoke(Status status) const noexcept {
        // The members of a retired group hear of that anyway.
        for (coll::Rank rank = 0; !group_->retired && rank < group_->members.size(); ++rank)
            if (rank != group_->rank && !member(rank).is_lost())
                owner_.team_.roster.send_control(
                    member(rank),
                    {.group = group_->id, .kind = ControlHeader::Kind::revoked, .status = status});
    }

    static constexpr ucp_request_param_t plain{};
    static const weft_messenger_t messenger;

    Collectives& owner_;
    std::shared_ptr<Group> group_;
    coll::Communicator communicator_;
    std::deque<Queued> calls_;
};

const weft_messenger_t Collectives::Queue::messenger{
    .send =
        [](void* context, coll::Rank rank, const void* data, std::size_t size) {
            const Queue& self = from(context);
            const Member& to = self.member(rank);
            return to.is_lost() || to.endpoint == nullptr
                       ? UCS_STATUS_PTR(to.is_lost() ? to.status : UCS_ERR_CANCELED)
                       : ucp_tag_send_nbx(to.endpoint, data, size, self.tag_from(self.group_->rank),
                                          &plain);
        },
    .receive =
        [](void* context, coll::Rank rank, void* data, std::size_t capacity) {
            const Queue& self = from(context);
            return ucp_tag_recv_nbx(self.worker(), data, capacity, self.tag_from(rank), UINT64_MAX,
                                    &plain);
        },
    .test =
        [](void* /*context*/, void* request) {
            const Status status = ucp_request_check_status(request);
            if (status != UCS_INPROGRESS)
                ucp_request_free(request);
            return status;
        },
    .cancel = [](void* /*context*/, void* request) { weft_request_abort(request); },
    .check = [](void* context, coll::Rank rank) { return from(context).check(rank); },
    .revoke = [](void* context, Status status) { from(context).revoke(status); },
};

Collectives::Collectives(Team& team, const ucp_config_t* config)
    : team_(team), engine_(std::make_shared<coll::Engine>(
                       coll::EngineOptions::read(config, team.options().processes_on_host))) {}

Collectives::~Collectives() {
    engine_->report_totals();
}

Status Collectives::post(const std::shared_ptr<Group>& group, weft_collective_t collective,
                         weft_how_t* how) {
    // An id that is no member's becomes a rank that is out of range.
    collective.root = static_cast<coll::Rank>(
        std::ranges::find(group->members, collective.root, &Member::id) - group->members.begin());
    coll::Call::Offsets offsets;
    coll::Call().assign(collective, group->rank, group->members.size(), offsets);

    auto known = queues_.find(group->id);
    if (known == queues_.end()) {
        auto fresh = std::make_unique<Queue>(*this, group);
        known = queues_.emplace(group->id, std::move(fresh)).first;
    }
    Queue& queue = *known->second;
    Operation*& operation = queue.push(collective);
    Batch* batch = nullptr;
    try {
        batch = &team_.batches.open(how, 1);
    } catch (...) {
        queue.drop_newest();
        throw;
    }
    operation = &batch->transfers.front();
    operation->result.id = how != nullptr ? how->id : 0;
    operation->result.member = WEFT_ALL_MEMBERS;
    queue.advance();
    if (queue.empty())
        queue.unlink();
    else
        active_.push_back(queue);
    return team_.batches.close(*batch, how);
}

unsigned Collectives::poll() noexcept {
    unsigned ended = 0;
    ucs::List<Queue> round;
    round.splice(active_);
    while (Queue* queue = round.first()) {
        ended += queue->advance();
        if (!queue->empty()) {
            active_.push_back(*queue);
        } else if (queue->unlink(); queue->group().retired) {
            queues_.erase(GroupId(queue->group().id));
        }
    }
    return ended;
}

void Collectives::on_removal() noexcept {
    for (const auto& [id, queue] : queues_) {
        if (!queue->group().retired)
            continue;
        if (!queue->empty())
            queue->fail(UCS_ERR_CANCELED);
        active_.push_back(*queue);
    }
    poll();
}

void Collectives::discard_messages(GroupId retired, const Member& sender) noexcept {
    revoked_.erase(retired);
    weft_tag_discard(team_.worker(), collective_tag(retired, sender));
}

void Collectives::abandon() noexcept {
    for (Queue& queue : active_)
        queue.fail(UCS_ERR_CANCELED);
    poll();
}

} // namespace weft::team
