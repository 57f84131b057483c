// How a peer gets its lane, changes it while that is connecting, and loses it.

#include "ucp/endpoint.hpp"
#include "ucp/proto/flush.hpp"
#include "ucp/proto/striped_read.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

void Peer::use(uct::Channel& channel) {
    Context& context = worker_.context();
    const Plan& plan = context.plan_for(channel.attributes(), false);
    const Plan* guarded_plan = guarded ? &context.plan_for(channel.attributes(), true) : nullptr;
    std::string name = channel.describe_peer();
    Traffic* bulk_traffic =
        plan.lane.bulk.empty() ? nullptr : &worker_.traffic[plan.lane.bulk_label()];
    traffic = paths.add(channel).traffic;

    channel_ = &channel;
    plan_ = &plan;
    name_ = std::move(name);
    rendezvous.bulk_traffic = bulk_traffic;
    for (const auto& [ordinal, endpoint] : endpoints)
        endpoint->follow(endpoint->options().guarded ? *guarded_plan : plan);
    for (Request& request : requests_)
        request.transfer.plan = request.transfer.plan->guarded && guarded ? guarded_plan : &plan;
}

void Peer::guard() noexcept {
    if (std::exchange(guarded, true))
        return;
    for (const Paths::Path& path : paths.all())
        if (uct::ConnectionControl* connection = path.channel->capabilities().connection)
            connection->guard();
    review_endpoints();
}

void Peer::review_endpoints() noexcept {
    for (const auto& [ordinal, endpoint] : endpoints)
        endpoint->follow(endpoint->plan());
}

bool Peer::greet() noexcept {
    if (ending() || !paths.greet(*channel_))
        return false;
    greeted_ = true;
    credit.grant(0, false);
    // Staying on the backlog keeps the race going, and the paths without a request closed.
    connecting_ = uct::is_connecting(*channel_);
    if (connecting_)
        schedule();
    else
        review_endpoints();
    return true;
}

void Peer::connect_now() noexcept {
    if (greeted_ || greet())
        return;
    connecting_ = true;
    schedule();
}

void Peer::go_on_connecting() noexcept {
    if (ending() || (!greeted_ && !greet()))
        return;
    if (uct::is_connecting(*channel_))
        if (uct::Channel* winner = paths.race())
            change_lane(*winner);
    connecting_ = uct::is_connecting(*channel_);
    if (!connecting_)
        review_endpoints();
}

void Peer::change_lane(uct::Channel& channel) noexcept {
    try {
        const Status status = paths.hand_over(*channel_, channel, greeted_);
        if (status == uct::busy)
            return;
        use(channel);
        if (status == uct::done)
            return;
    } catch (const std::bad_alloc&) {
        // As below.
    }
    condemn(UCS_ERR_NO_MEMORY, "there is no room to move its first messages to another lane");
}

void Peer::on_hello(uct::Channel& channel) noexcept {
    if (uct::ConnectionControl* connection = channel.capabilities().connection;
        connection && ending())
        connection->hang_up();
    else if (!ending() && uct::is_connecting(*channel_))
        change_lane(channel);
}

std::optional<Status> Peer::lose(uct::Channel& channel, Status status) noexcept {
    // A peer that leaves at once after receiving must not make those sends fail.
    departures.settle(*this);
    flush::settle_device(*this);
    paths.remove(channel, status);
    if (rendezvous.offered_on == &channel)
        rendezvous.offered_on = nullptr;
    std::optional<Status> failure;
    if (!failed_)
        failure = uct::is_connecting(channel) && !ending() ? lose_attempt(channel)
                                                           : lose_connection(channel, status);
    // To fail, the peer still needs the channel, to cancel what is posted on it.
    if (!failure)
        do_without(channel);
    return failure;
}

// A send may yet hear on another channel that it has been received, so it only loses its window.
void Peer::do_without(uct::Channel& channel) noexcept {
    ucs::List<Request, OfPeer> doomed;
    for (Request* next = requests_.first(); next != nullptr;) {
        Request& request = *std::exchange(next, requests_.after(*next));
        Transfer& transfer = request.transfer;
        if (transfer.exposed && channel_ == &channel) {
            channel.remote_access()->withdraw(transfer.window);
            transfer.exposed = false;
        }
        if ((transfer.posted && channel_ == &channel) ||
            (transfer.striped && !rendezvous::do_without(request, channel)))
            doomed.push_back(request);
    }
    while (Request* request = doomed.first())
        finish(*request, UCS_ERR_CONNECTION_RESET);
    if (channel_ == &channel)
        channel_ = &no_channel();
}

std::optional<Status> Peer::lose_attempt(const uct::Channel& channel) noexcept {
    if (!paths.all().empty()) {
        if (&channel == channel_)
            change_lane(*paths.all().front().channel);
        return std::nullopt;
    }
    try {
        WEFT_LOG(error, "{}", paths.explain_unreachable());
        loss_reported_ = true;
    } catch (const std::bad_alloc&) {
        // It gets the usual line.
    }
    return UCS_ERR_UNREACHABLE;
}

std::optional<Status> Peer::lose_connection(const uct::Channel& channel, Status status) noexcept {
    if (leaving_ == UCS_OK) {
        leaving_ = status;
        credit.close();
        const uct::ConnectionControl* connection = channel.capabilities().connection;
        if (connection != nullptr && !connection->failure_reason().empty() && status_ == UCS_OK) {
            WEFT_LOG(error, "lost {}: {}", name_, connection->failure_reason());
            loss_reported_ = true;
        }
    }
    // A peer that has finished may have left data on its other channels, so they are read to their
    // ends first.
    if (leaving_ == UCS_ERR_CONNECTION_RESET && paths.hang_up())
        return std::nullopt;
    return leaving_;
}

void Peer::take_over(Peer& stand_in, std::uint32_t partner) {
    const std::shared_ptr<Peer> keep = stand_in.shared_from_this();
    const Plan& plan = worker_.context().plan_for(plan_->lane, stand_in.guarded);
    if (stand_in.guarded)
        guard();
    streams.by_ordinal.merge(stand_in.streams.by_ordinal);
    streams.waiting_receives += stand_in.streams.waiting_receives;
    one_sided.requests += stand_in.one_sided.requests;
    one_sided.gets += stand_in.one_sided.gets;
    one_sided.hindrances += stand_in.one_sided.hindrances;
    for (Request& request : stand_in.requests_) {
        request.peer = this;
        request.transfer.plan = &plan;
        request.transfer.partner = partner;
    }
    requests_.splice(stand_in.requests_);
    messages_.splice(stand_in.messages_);
    for (const auto& [ordinal, endpoint] : stand_in.endpoints)
        endpoint->move_to(shared_from_this(), plan, partner);
    endpoints.merge(stand_in.endpoints);
    stand_in.retire();
    note_unflushed();
    connect_now();
    schedule();
}

} // namespace weft::ucp
