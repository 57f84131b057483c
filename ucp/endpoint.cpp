#include "ucp/endpoint.hpp"

#include "ucp/connect/connection_manager.hpp"
#include "ucp/proto/flush.hpp"
#include "ucp/proto/joint.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp {

namespace {

bool send_hangup(Request& request) noexcept {
    if (stream::stall_behind_sends(request))
        return true;
    if (!request.peer->try_send(wire::Hangup{request.transfer.partner}))
        return false;
    request.peer->finish(request, UCS_OK);
    return true;
}

/// Behind the endpoint's messages.
void queue_hangup(Peer& peer, std::uint32_t partner) noexcept {
    Request* request = peer.worker().requests.create_internal({});
    if (request == nullptr)
        return peer.send_control(wire::Hangup{partner});
    peer.attach(*request);
    request->transfer.forgiving = true;
    request->transfer.partner = partner;
    request->transfer.advance = send_hangup;
    peer.queue_message(*request);
}

void call_off_introduction(Peer& stand_in) noexcept {
    ConnectionManager* manager = stand_in.worker().connection_manager_if_any();
    if (SocketHandler* handler =
            manager != nullptr ? manager->find(stand_in.socket_handler) : nullptr)
        handler->close();
    stand_in.fail_explained(UCS_ERR_CANCELED);
    stand_in.retire();
}

bool close_postponed(Request& whole) noexcept {
    Endpoint& endpoint = Endpoint::from(whole.transfer.close.endpoint);
    joint::open(whole, UCS_OK);
    const Reporting part{.callback = joint::add_part(whole)};
    joint::follow(whole,
                  whole.transfer.close.force ? endpoint.force_close(part) : endpoint.close(part));
    joint::end_part(whole, UCS_OK);
    return true;
}

} // namespace

Endpoint::Endpoint(std::shared_ptr<Peer> peer, Pairing pairing, EndpointOptions options)
    : peer_(std::move(peer)), worker_(peer_->worker()), pairing_(pairing),
      options_(std::move(options)) {
    follow(worker_.context().plan_for(peer_->plan().lane, options_.guarded));
    peer_->endpoints.emplace(ordinal(), this);
    if (options_.guarded)
        peer_->guard();
    note_error_handling();
    stream::on_open(*this);
}

void Endpoint::note_error_handling() const noexcept {
    if (options_.guarded || options_.on_failure.cb != nullptr)
        worker_.status_checks = StatusChecks::error_handling;
}

Endpoint::~Endpoint() {
    unlink();
    if (slot != nullptr)
        worker_.peers.replies()->release(*this);
    peer_->endpoints.erase(ordinal());
    while (EndpointLink* link = attached_.first()) {
        link->unlink();
        if (link->request().transfer.sending)
            link->request().stake = Stake::none;
    }
    stream::discard(*peer_, ordinal());
}

RequestPool& Endpoint::requests() const noexcept {
    return worker_.requests;
}

void Endpoint::follow(const Plan& plan) noexcept {
    plan_ = &plan;
    whole_below_ = hung_up_ ? 0 : plan.whole_below;
    at_once_below_ = peer_->waits_for_departure() ? 0 : whole_below_;
}

void Endpoint::move_to(std::shared_ptr<Peer> peer, const Plan& plan,
                       std::uint32_t partner) noexcept {
    peer_ = std::move(peer);
    pairing_.partner = partner;
    follow(plan);
}

bool Endpoint::attach(Request& request) noexcept {
    if (hung_up_) [[unlikely]] {
        request.complete(status());
        return false;
    }
    if (!peer_->attach(request))
        return false;
    request.transfer.plan = plan_;
    request.transfer.endpoint = ordinal();
    request.transfer.partner = partner();
    attached_.push_new(request.transfer.link);
    return true;
}

ucs_status_ptr_t Endpoint::await_departure(const Reporting& reporting) noexcept {
    // A caller that can't take a request gets the best that can be done at once.
    if (reporting.immediate_only) {
        uct::Completion unused{};
        peer_->channel().flush(unused);
        return requests().succeed(reporting);
    }
    return post_send({}, reporting,
                     [&](Request& request) { peer_->finish_when_departed(request); });
}

bool Endpoint::must_say_goodbye() const noexcept {
    return options_.sockets != nullptr && status() == UCS_OK;
}

ucs_status_ptr_t Endpoint::postpone_close(bool force, const Reporting& reporting) noexcept {
    if (reporting.immediate_only)
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return requests().post({}, Cursor::Use::pack, reporting, [&](Request& request) {
        options_.on_failure = {};
        request.stake = Stake::none;
        request.transfer.close = {handle(), force};
        request.transfer.advance = close_postponed;
        worker_.postpone(request);
    });
}

ucs_status_ptr_t Endpoint::close(const Reporting& reporting) noexcept {
    if (worker_.in_datatype())
        return postpone_close(false, reporting);
    // Nothing is gained by waiting for a server only to say goodbye.
    if (hung_up_ || (peer_->is_stand_in() && !peer_->has_queued_messages()))
        return force_close(reporting);
    if (reporting.immediate_only && status() == UCS_OK &&
        (must_say_goodbye() || !flush::is_flushed(*peer_)))
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    const std::shared_ptr<Peer> peer = peer_;
    if (must_say_goodbye())
        queue_hangup(*peer, partner());
    delete this;
    return flush::before_close(*peer, reporting);
}

ucs_status_ptr_t Endpoint::force_close(const Reporting& reporting) noexcept {
    if (options_.permanent)
        return requests().succeed(reporting);
    if (worker_.in_datatype())
        return postpone_close(true, reporting);
    const std::shared_ptr<Peer> peer = peer_;
    const Pairing pairing = pairing_;
    const bool goodbye = must_say_goodbye();
    ucs::List<EndpointLink> doomed;
    doomed.splice(attached_);
    delete this;
    peer->end_requests(doomed, UCS_ERR_CANCELED);
    if (peer->is_stand_in())
        call_off_introduction(*peer);
    else if (goodbye)
        peer->send_control(wire::Hangup{pairing.partner});
    return peer->worker().requests.succeed(reporting);
}

void Endpoint::end_requests(Status status) noexcept {
    ucs::List<EndpointLink> doomed;
    doomed.splice(attached_);
    peer_->end_requests(doomed, status);
}

void Endpoint::on_hangup(Peer& peer, const wire::Hangup& hangup) noexcept {
    am::deliver_out_of_turn(peer);
    peer.departures.settle(peer);
    const auto ordinal = static_cast<std::uint32_t>(hangup.endpoint);
    auto open = peer.endpoints.find(ordinal);
    if (open == peer.endpoints.end() || !open->second->must_say_goodbye())
        return;
    open->second->hung_up_ = true;
    open->second->follow(open->second->plan());
    open->second->end_requests(UCS_ERR_CONNECTION_RESET);
    // A callback may have closed it.
    if (open = peer.endpoints.find(ordinal); open != peer.endpoints.end())
        open->second->report_failure(UCS_ERR_CONNECTION_RESET);
}

void Endpoint::report_failure(Status status) noexcept {
    if (options_.on_failure.cb != nullptr && !std::exchange(failure_reported_, true))
        options_.on_failure.cb(options_.on_failure.arg, handle(), status);
}

std::vector<std::string> Endpoint::describe() const {
    std::vector<std::string> handlers = plan_->describe();
    handlers.insert(handlers.begin(), ucs::format("endpoint {} to {}", ucs::quoted(options_.name),
                                                  peer_->describe()));
    for (const Paths::Path& path : peer_->paths.all())
        if (Paths::is_ready(path) && path.channel != &peer_->channel())
            handlers.push_back("  rail: " + path.channel->attributes().label());
    return handlers;
}

} // namespace weft::ucp
