#include "ucp/proto/flush.hpp"

#include "ucp/proto/joint.hpp"
#include "ucp/proto/rma_device.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::flush {

namespace {

/// Asks the peer to confirm all that has been sent, unless it has been asked already.
void ask_for_confirmation(Peer& peer) noexcept {
    OneSidedState& state = peer.one_sided;
    if (std::exchange(state.asked, state.sent) != state.sent)
        peer.send_control(wire::Confirm{state.sent});
}

// A flush passes through the queue of messages, the channel and the queue of data, in that order:
// a bulk copy that fails goes on in the last of them. Then it may have to wait for a channel that
// buffers, and for a confirmation.

void succeed(Request& request) noexcept {
    Peer& peer = *request.peer;
    // A close reports no error, so it leaves that to the next flush.
    peer.finish(request, request.transfer.forgiving
                             ? UCS_OK
                             : loss::report_to_flush(peer.worker(), peer.one_sided.unreported));
}

bool await_confirmation(Request& request) noexcept {
    Peer& peer = *request.peer;
    OneSidedState& state = peer.one_sided;
    settle_device(peer);
    // A confirmation also comes behind the answers that are outstanding.
    state.sent += state.under_way != 0 ? 1 : 0;
    if (state.under_way == 0 && (state.confirmed == state.sent || request.transfer.forgiving)) {
        succeed(request);
        return true;
    }
    request.serial = state.sent;
    state.flushes.push_back(request);
    ask_for_confirmation(peer);
    return true;
}

/// Only for channels that buffer, which answer at once.
bool is_drained(Request& request) noexcept {
    Peer& peer = *request.peer;
    const bool drained = peer.paths.flush_rails() && peer.channel().flush(request) == uct::done;
    peer.channels_unflushed = !drained;
    return drained && peer.departures.empty();
}

/// Waits only for what has been committed so far, which later traffic can't add to.
bool await_departure(Request& request) noexcept {
    Peer& peer = *request.peer;
    if (peer.plan().lane.durability == uct::Durability::at_commit || is_drained(request))
        return await_confirmation(request);
    request.transfer.advance = [](Request& departed) noexcept {
        is_drained(departed);
        return await_confirmation(departed);
    };
    peer.queue_departure(request);
    return true;
}

void follow_data(Request& request) noexcept {
    request.transfer.advance = await_departure;
    if (request.peer->has_queued_data())
        request.peer->queue_data(request);
    else
        await_departure(request);
}

void on_channel_flushed(uct::Completion& completion, Status status) noexcept {
    auto& request = static_cast<Request&>(completion);
    request.transfer.posted = false;
    if (status == UCS_OK)
        follow_data(request);
    else
        request.peer->finish(request, status);
}

bool flush_channel(Request& request) noexcept {
    if (stream::stall_behind_sends(request))
        return true;
    request.notify = on_channel_flushed;
    const Peer& peer = *request.peer;
    const Status status = peer.plan().lane.durability != uct::Durability::at_commit
                              ? uct::done
                              : peer.channel().flush(request);
    if (status == uct::busy)
        return false;
    request.leave_queue();
    request.transfer.posted = status == uct::posted;
    if (status != uct::posted)
        on_channel_flushed(request, status);
    return true;
}

void start(Request& request) noexcept {
    request.transfer.advance = flush_channel;
    request.peer->queue_message(request);
}

template <class Start>
ucs_status_ptr_t post(Worker& worker, const Reporting& reporting, Start&& begin) noexcept {
    drain_stores();
    return worker.requests.post({}, Cursor::Use::pack, reporting, [&](Request& request) {
        request.stake = Stake::none;
        begin(request);
    });
}

void flush_part(Request& whole, Peer& peer) noexcept {
    Request* part = peer.worker().requests.create_internal(joint::add_part(whole));
    if (part == nullptr)
        joint::end_part(whole, UCS_ERR_NO_MEMORY);
    else if (peer.attach(*part))
        start(*part);
}

/// A fence that is first in the queue of messages holds back all that is behind it, so what it
/// waits for can only shrink.
bool pass_fence(Request& request) noexcept {
    Peer& peer = *request.peer;
    if (peer.one_sided.under_way != 0 || !settle_device(peer))
        return false;
    if (peer.one_sided.confirmed != peer.one_sided.sent) {
        ask_for_confirmation(peer);
        return false;
    }
    peer.finish(request, UCS_OK);
    return true;
}

void queue_fence(Peer& peer) noexcept {
    peer.one_sided.fenced = false;
    Request* request = peer.worker().answers.create_internal({});
    if (request == nullptr) {
        peer.condemn(UCS_ERR_NO_MEMORY, "out of memory for a fence");
    } else if (peer.attach(*request)) {
        request->transfer.forgiving = request->transfer.hinders = true;
        ++peer.one_sided.hindrances;
        request->transfer.advance = pass_fence;
        peer.queue_message(*request);
    }
}

void fence_operations(Peer& peer) noexcept {
    OneSidedState& state = peer.one_sided;
    if (peer.status() != UCS_OK)
        return;
    // Operations that are still queued could turn out to be of any kind.
    if (state.under_way != 0 || state.requests != 0 || state.on_device)
        queue_fence(peer);
    else if (state.confirmed != state.sent)
        state.fenced = true;
}

/// Visits the peers that may have something unfinished, and forgets the rest.
template <class Visit>
void for_each_unflushed(Worker& worker, Visit&& visit) noexcept {
    for (Peer* next = worker.unflushed.first(); next != nullptr;) {
        Peer& peer = *std::exchange(next, worker.unflushed.after(*next));
        if (is_flushed(peer))
            peer.ucs::ListHook<Unflushed>::unlink();
        else
            visit(peer);
    }
}

} // namespace

ucs_status_ptr_t endpoint(Endpoint& endpoint, const Reporting& reporting) noexcept {
    if (reporting.immediate_only && endpoint.status() == UCS_OK && !is_flushed(endpoint.peer()))
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return post(endpoint.worker(), reporting, [&](Request& request) {
        if (endpoint.attach(request))
            start(request);
    });
}

ucs_status_ptr_t worker(Worker& worker, const Reporting& reporting) noexcept {
    if (reporting.immediate_only) {
        bool would_wait = false;
        for_each_unflushed(worker, [&](Peer& peer) { would_wait |= peer.status() == UCS_OK; });
        if (would_wait)
            return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }
    return post(worker, reporting, [&](Request& whole) {
        joint::open(whole, loss::report_to_flush(worker, worker.unreported_loss));
        for_each_unflushed(worker, [&](Peer& peer) {
            if (peer.status() == UCS_OK)
                flush_part(whole, peer);
        });
        joint::end_part(whole, UCS_OK);
    });
}

ucs_status_ptr_t before_close(Peer& peer, const Reporting& reporting) noexcept {
    if (peer.status() != UCS_OK)
        return peer.worker().requests.succeed(reporting);
    return post(peer.worker(), reporting, [&](Request& request) {
        peer.attach(request);
        request.transfer.forgiving = true;
        start(request);
    });
}

void fence(Worker& worker) noexcept {
    drain_stores();
    for_each_unflushed(worker, fence_operations);
}

void fence(Peer& peer) noexcept {
    drain_stores();
    fence_operations(peer);
}

void resolve_fence(Peer& peer) noexcept {
    if (peer.one_sided.fenced)
        queue_fence(peer);
}

bool settle_device(Peer& peer) noexcept {
    OneSidedState& state = peer.one_sided;
    uct::RemoteAccess* device = state.on_device ? peer.channel().remote_access() : nullptr;
    if (device == nullptr)
        return !state.on_device;
    if (peer.channel().capabilities().transmit_queue->has_sent(*state.on_device))
        state.on_device.reset();
    if (const Status status = device->take_late_error(); status != UCS_OK) {
        rma::explain_device_error(peer, "put", status);
        state.unreported = status;
    }
    return !state.on_device;
}

void on_confirmed(Peer& peer, const wire::Confirmed& header) noexcept {
    OneSidedState& state = peer.one_sided;
    if (header.count < state.confirmed || header.count > state.asked) {
        peer.condemn(UCS_ERR_IO_ERROR, "it confirmed operations that it was not asked about");
        return;
    }
    state.confirmed = header.count;
    state.fenced = state.fenced && state.confirmed != state.sent;
    if (const Status status = wire::status_from(header.status); status != UCS_OK) {
        WEFT_LOG(error,
                 "{} refused a put or an atomic: it has unmapped that memory, or the key is "
                 "another worker's",
                 peer.describe());
        state.unreported = status;
    }
    while (!state.flushes.empty() && state.flushes.front().serial <= state.confirmed)
        succeed(state.flushes.front());
}

} // namespace weft::ucp::flush
