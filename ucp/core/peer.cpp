#include "ucp/core/peer.hpp"

#include "ucp/core/endpoint.hpp"
#include "ucp/core/fragments.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

/// A send whose bytes have all been committed to channels that have not transmitted them yet.
class TransmitWait final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::transmit_wait;

    bool advance() noexcept override {
        finish(UCS_OK);
        return true;
    }
};

} // namespace

Peer::Peer(WorkerCore& worker, std::uint64_t id, std::string description,
           const PeerStates& protocols)
    : worker_(worker), id_(id), protocols_(protocols), lane(*this), name_(std::move(description)) {}

void Peer::guard() noexcept {
    if (is_guarded())
        return;
    lane.paths.guard();
    review_endpoints();
}

void Peer::note_unflushed() noexcept {
    if (!linked())
        worker_.unflushed.push_new(*this);
}

bool Peer::attach(Request& request) noexcept {
    assert(request.peer == nullptr);
    if (status_ != UCS_OK) [[unlikely]] {
        explain_loss();
        request.complete(status_);
        return false;
    }
    request.peer = this;
    requests_.push_new(*std::construct_at(&request.attachment, lane.plan()));
    note_unflushed();
    worker_.wake_sleeper();
    return true;
}

void Peer::finish(Request& request, Status status) noexcept {
    assert(request.peer == this && status != UCS_INPROGRESS);
    request.leave_queue();
    request.attachment.unlink();
    request.operation().release(status);
    if (status != UCS_OK)
        request.operation().abandon();
    drop_id(request);
    drop_packed(request);
    if (Failover* failover = lane.find_failover())
        failover->end_loans(&request.data);

    WEFT_LOG(req, "request {} with {} ends: {}", request.client_handle(), name_,
             ucs_status_string(status));
    request.peer = nullptr;
    const bool forgiven = request.stake == Stake::best_effort && status != UCS_ERR_CANCELED;
    request.complete(forgiven ? UCS_OK : status);
}

void Peer::finish_when_transmitted(Request& request) noexcept {
    if (request.kind != RequestKind::none)
        request.operation().release(UCS_OK);
    request.start<TransmitWait>();
    queues.await_transmission(request);
}

bool Peer::renew_id(Request& request) noexcept {
    drop_id(request);
    try {
        request.attachment.id = worker_.request_ids.insert(request);
        return true;
    } catch (const std::bad_alloc&) {
        ucs::log::warn_once("out of memory for transfers; they wait until some is freed");
        return false;
    }
}

void Peer::drop_id(Request& request) noexcept {
    if (request.attachment.id != ucs::SlotId::none)
        worker_.request_ids.erase(std::exchange(request.attachment.id, ucs::SlotId::none));
}

Request* Peer::find_request(ucs::SlotId id) const noexcept {
    Request* request = worker_.request_ids.find(id);
    return request != nullptr && request->peer == this ? request : nullptr;
}

void Peer::end_requests(ucs::List<Attachment, OfEndpoint>& doomed, Status status) noexcept {
    // They must not hold up a message that one of their callbacks sends, nor be sent after it.
    for (Attachment& each : doomed) {
        each.request().leave_queue();
        each.request().operation().abandon();
    }
    // Flushes may have been stalled behind them. What still has to wait stalls again.
    queues.resume_stalled();
    while (Attachment* first = doomed.first())
        finish(first->request(), status);
}

void Peer::end_request(Request& request, Status status) noexcept {
    ucs::List<Attachment, OfEndpoint> doomed;
    doomed.push_back(request.attachment);
    end_requests(doomed, status);
}

void Peer::end_all_requests(Status status) noexcept {
    ucs::List<Attachment, OfEndpoint> doomed;
    for (Attachment& each : requests_)
        doomed.push_back(each);
    end_requests(doomed, status);
}

Endpoint* Peer::find_endpoint(std::uint32_t ordinal) const noexcept {
    const auto found = endpoints_.find(ordinal);
    return found != endpoints_.end() ? found->second : nullptr;
}

std::uint32_t Peer::take_ordinal() noexcept {
    const std::uint32_t ordinal = next_ordinal_;
    do
        next_ordinal_ = (next_ordinal_ + 1) % Endpoint::first_unique_ordinal;
    while (endpoints_.contains(next_ordinal_));
    return ordinal;
}

void Peer::add_endpoint(Endpoint& endpoint) {
    endpoints_.emplace(endpoint.ordinal(), &endpoint);
    if (endpoint.options().guarded)
        guard();
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.on_endpoint_opened(endpoint); });
}

void Peer::remove_endpoint(std::uint32_t ordinal) noexcept {
    endpoints_.erase(ordinal);
    protocols_.for_each(
        [&](PeerProtocol& protocol) { protocol.on_endpoint_closed(*this, ordinal); });
}

void Peer::take_over(Peer& stand_in, std::uint32_t partner) {
    assert(stand_in.is_stand_in() && !is_stand_in());
    const std::shared_ptr<Peer> keep = stand_in.shared_from_this();
    const Plan& plan = worker_.context().plan_for(lane.plan().attributes, stand_in.is_guarded());
    if (stand_in.is_guarded())
        guard();
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.take_over(stand_in); });
    for (Attachment& each : stand_in.requests_) {
        each.request().peer = this;
        each.plan = &plan;
        each.partner = partner;
    }
    requests_.splice(stand_in.requests_);
    queues.take_over(stand_in.queues);
    for (const auto& [ordinal, endpoint] : stand_in.endpoints_)
        endpoint->move_to(shared_from_this(), plan, partner);
    endpoints_.merge(stand_in.endpoints_);
    stand_in.retire();
    note_unflushed();
    lane.connect_now();
    queues.schedule();
}

void Peer::on_new_lane(std::string name, const Plan& guarded_plan) noexcept {
    name_ = std::move(name);
    for (const auto& [ordinal, endpoint] : endpoints_)
        endpoint->set_plan(endpoint->options().guarded ? guarded_plan : lane.plan());
    for (Attachment& each : requests_)
        each.plan = each.plan->guarded ? &guarded_plan : &lane.plan();
}

void Peer::review_endpoints() noexcept {
    for (const auto& [ordinal, endpoint] : endpoints_)
        endpoint->set_plan(endpoint->plan());
}

std::optional<Status> Peer::lose(uct::Channel& channel, Status status) noexcept {
    // A peer that leaves at once after receiving must not make those sends fail.
    queues.settle_transmissions();
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.on_channel_lost(*this, channel); });
    Failover* failover = lane.failover_for(channel);
    const bool is_absorbed = failover != nullptr && failover->absorb(channel, status);
    lane.paths.remove(channel, status);
    std::optional<Status> failure;
    if (is_absorbed) {
        failover->go_on();
        failure = check_failover();
    } else if (health_ != Health::failed) {
        failure = lane.lose(channel, status);
        queues.settle_transmissions();
    }
    // To fail, the peer still needs the channel, to cancel what is posted on it.
    if (!failure)
        do_without(channel);
    return failure;
}

std::optional<Status> Peer::check_failover() noexcept {
    const std::optional<Failover::Defeat> defeat = lane.find_failover()->defeat();
    if (!defeat)
        return std::nullopt;
    const Status status = lane.give_up(*defeat);
    queues.settle_transmissions();
    return status;
}

void Peer::do_without(uct::Channel& channel) noexcept {
    ucs::List<Attachment, OfPeer> doomed;
    for (Attachment* next = requests_.first(); next != nullptr;) {
        Attachment& each = *std::exchange(next, requests_.after(*next));
        if (!each.request().operation().survives_loss_of(channel))
            doomed.push_back(each);
    }
    while (Attachment* first = doomed.first())
        finish(first->request(), UCS_ERR_CONNECTION_RESET);
    if (&lane.channel() == &channel)
        lane.paths.set_lane(no_channel());
}

void Peer::stop_sending(Status status) noexcept {
    assert(status != UCS_OK);
    if (status_ == UCS_OK)
        status_ = status;
    lane.paths.close();
    send_credit.close();
    queues.drop_control();
}

void Peer::condemn(Status status, std::string_view reason) noexcept {
    if (health_ != Health::alive)
        return;
    WEFT_LOG(error, "giving up on {}: {}", name_, reason);
    note_loss_explained();
    lane.try_send(wire::Quit{status});
    health_ = Health::condemned;
    stop_sending(status);
    queues.schedule();
}

void Peer::revoke(Status status) noexcept {
    // Other channels tell the peer by hanging up.
    if (health_ == Health::alive && lane.channel().capabilities().connection == nullptr)
        lane.try_send(wire::Quit{status});
    fail_explained(status);
}

void Peer::begin_failing(Status status) noexcept {
    health_ = Health::failed;
    stop_sending(status);
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.on_failing(*this); });
}

void Peer::fail(Status status) noexcept {
    if (health_ == Health::failed)
        return;
    WEFT_LOG(debug, "{} is gone: {}", name_,
             ucs_status_string(health_ == Health::alive ? status : status_));
    begin_failing(status);
    while (Attachment* first = requests_.first()) {
        Request& request = first->request();
        if (request.stake != Stake::best_effort) {
            loss::check_request(request, status_);
            explain_loss();
        }
        finish(request, status_);
    }
    loss::check_peer(*this);
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.on_failed(*this); });
    lane.paths.hang_up();
    // By ordinal, as a handler may close any endpoint.
    for (auto next = endpoints_.begin(); next != endpoints_.end();) {
        const auto [ordinal, endpoint] = *next;
        endpoint->report_failure(status_);
        next = endpoints_.upper_bound(ordinal);
    }
}

void Peer::explain_loss() noexcept {
    // A client that handles failures gets them from its callbacks, and may expect them.
    if (!is_guarded() && !std::exchange(loss_explained_, true))
        WEFT_LOG(error,
                 "{} exited or destroyed its worker while operations with it were under way; "
                 "they fail with \"{}\"",
                 name_, ucs_status_string(status_));
}

bool Peer::flush_acknowledgements() noexcept {
    // Without progress, no connection will come about or end.
    return ending() || uct::is_connecting(lane.channel()) || lane.paths.is_held() ||
           queues.flush_control();
}

void Peer::shut_down() noexcept {
    note_loss_explained();
    // Whatever has happened to the peer, its requests end as cancelled.
    status_ = UCS_ERR_CANCELED;
    begin_failing(UCS_ERR_CANCELED);
    while (Attachment* first = requests_.first()) {
        Request& request = first->request();
        if (request.stake == Stake::detached_send)
            request.disown();
        finish(request, UCS_ERR_CANCELED);
    }
    retire();
}

void Peer::retire() noexcept {
    queues.unlink();
    unlink();
    lane.paths.traffic.add_to_totals();
    if (lane.paths.find(lane.channel()) == nullptr)
        lane.paths.set_lane(no_channel());
    protocols_.for_each([&](PeerProtocol& protocol) { protocol.on_retired(*this); });
}

} // namespace weft::ucp
