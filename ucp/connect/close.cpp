#include "ucp/connect/close.hpp"

#include "ucp/connect/state.hpp"
#include "ucp/core/composite.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/am/am.hpp"
#include "ucp/proto/rma/flush.hpp"

namespace weft::ucp {

namespace {

/// Tells the peer that an endpoint has been closed, behind that endpoint's messages.
class Hangup final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::hangup;

    bool advance() noexcept override {
        if (peer().queues.stall_behind_others(request()))
            return true;
        if (!peer().lane.try_send(wire::Hangup{request().attachment.partner}))
            return false;
        finish(UCS_OK);
        return true;
    }
};

/// A close that was asked for inside a function of a generic datatype.
class DeferredClose final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::deferred_close;

    DeferredClose(ucp_ep_h endpoint, CloseMode mode) noexcept : endpoint_(endpoint), mode_(mode) {}

    bool advance() noexcept override {
        Endpoint& endpoint = Endpoint::from(endpoint_);
        const CloseMode mode = mode_;
        auto& whole = request().start<Composite>();
        whole.follow(close_endpoint(endpoint, mode, {.callback = whole.add_part()}));
        whole.end_part(UCS_OK);
        return true;
    }

private:
    ucp_ep_h endpoint_;
    CloseMode mode_;
};

/// Whether the endpoint was made through a listener, and its partner is still there to be told.
bool must_hang_up(Endpoint& endpoint) noexcept {
    return endpoint.options().sockets != nullptr && endpoint.status() == UCS_OK;
}

void queue_hangup(Peer& peer, std::uint32_t partner) noexcept {
    Request* request = peer.worker().requests.create_internal({});
    if (request == nullptr)
        return peer.send_control(wire::Hangup{partner});
    if (!peer.attach(*request))
        return;
    request->stake = Stake::best_effort;
    request->attachment.partner = partner;
    request->start<Hangup>();
    peer.queues.push_message(*request);
}

void call_off_introduction(Peer& stand_in) noexcept {
    ConnectionManager* manager = connect::find_manager(stand_in.worker());
    if (SocketHandler* handler = manager != nullptr ? manager->find(stand_in.ticket) : nullptr)
        handler->close();
    stand_in.fail_explained(UCS_ERR_CANCELED);
    stand_in.retire();
}

ucs_status_ptr_t defer_close(Endpoint& endpoint, CloseMode mode,
                             const Reporting& reporting) noexcept {
    if (reporting.immediate_only)
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    WorkerCore& worker = endpoint.worker();
    return worker.requests.post({}, Cursor::Use::pack, reporting, [&](Request& request) {
        endpoint.options().on_failure = {};
        request.stake = Stake::none;
        request.start<DeferredClose>(endpoint.handle(), mode);
        worker.postpone(request);
    });
}

ucs_status_ptr_t close_by_force(Endpoint& endpoint, const Reporting& reporting) noexcept {
    const std::shared_ptr<Peer> peer = endpoint.peer().weak_from_this().lock();
    const std::uint32_t partner = endpoint.partner();
    const bool hangs_up = must_hang_up(endpoint);
    ucs::List<Attachment, OfEndpoint> doomed;
    endpoint.take_requests(doomed);
    delete &endpoint;
    peer->end_requests(doomed, UCS_ERR_CANCELED);
    if (peer->is_stand_in())
        call_off_introduction(*peer);
    else if (hangs_up)
        peer->send_control(wire::Hangup{partner});
    return peer->worker().requests.succeed(reporting);
}

ucs_status_ptr_t close_gracefully(Endpoint& endpoint, const Reporting& reporting) noexcept {
    const std::shared_ptr<Peer> peer = endpoint.peer().weak_from_this().lock();
    if (reporting.immediate_only && endpoint.status() == UCS_OK &&
        (must_hang_up(endpoint) || !rma::flush_at_once(*peer)))
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    if (must_hang_up(endpoint))
        queue_hangup(*peer, endpoint.partner());
    delete &endpoint;
    return rma::flush_for_close(*peer, reporting);
}

} // namespace

ucs_status_ptr_t close_endpoint(Endpoint& endpoint, CloseMode mode,
                                const Reporting& reporting) noexcept {
    if (endpoint.options().permanent)
        return endpoint.worker().requests.succeed(reporting);
    if (endpoint.worker().in_datatype())
        return defer_close(endpoint, mode, reporting);
    // Nothing is gained by waiting for a server only to hang up.
    const Peer& peer = endpoint.peer();
    if (mode == CloseMode::force || endpoint.is_hung_up() ||
        (peer.is_stand_in() && !peer.queues.has_messages()))
        return close_by_force(endpoint, reporting);
    return close_gracefully(endpoint, reporting);
}

void on_hangup(Peer& peer, const wire::Hangup& hangup) noexcept {
    am::give_turn(peer);
    peer.queues.settle_transmissions();
    const auto ordinal = static_cast<std::uint32_t>(hangup.endpoint);
    Endpoint* endpoint = peer.find_endpoint(ordinal);
    if (endpoint == nullptr || !must_hang_up(*endpoint))
        return;
    endpoint->note_hangup();
    endpoint->end_requests(UCS_ERR_CONNECTION_RESET);
    // A callback may have closed it.
    if (Endpoint* still_open = peer.find_endpoint(ordinal))
        still_open->report_failure(UCS_ERR_CONNECTION_RESET);
}

} // namespace weft::ucp
