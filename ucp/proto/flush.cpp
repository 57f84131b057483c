#include "ucp/proto/flush.hpp"

#include "ucp/worker.hpp"

namespace weft::ucp::flush {

namespace {

void on_flushed(uct::Completion& completion, Status status) noexcept {
    auto& request = static_cast<Request&>(completion);
    request.transfer.posted = false;
    request.peer->finish(request, status);
}

bool flush_channel(Request& request) noexcept {
    request.notify = on_flushed;
    const Status status = request.peer->channel().flush(request);
    if (status == uct::busy)
        return false;
    if (status == uct::posted) {
        request.transfer.posted = true;
        request.leave_queue();
    } else {
        request.peer->finish(request, status);
    }
    return true;
}

/// Runs when the messages ahead have gone. The data that is queued must go too.
bool follow_data(Request& request) noexcept {
    if (!request.peer->has_queued_data())
        return flush_channel(request);
    request.transfer.advance = flush_channel;
    request.peer->queue_data(request);
    return true;
}

void start(Request& request) noexcept {
    request.transfer.advance = follow_data;
    request.peer->queue_message(request);
}

template <class Start>
ucs_status_ptr_t post(Worker& worker, const Reporting& reporting, Start&& begin) noexcept {
    return worker.requests.post({}, Cursor::Use::pack, reporting, begin);
}

// A worker's flush counts its parts in `info.length`, and keeps their first error in `serial`.
void on_part_end(void* /*part*/, Status status, void* whole) noexcept {
    auto& request = *static_cast<Request*>(whole);
    if (request.serial == 0)
        request.serial = static_cast<std::uint64_t>(-status);
    if (--request.info.length == 0)
        request.complete(static_cast<Status>(-static_cast<int>(request.serial)));
}

void flush_part(Request& whole, Peer& peer) noexcept {
    const Reporting reporting{.callback = {Callback::Shape::send_nbx, on_part_end, &whole}};
    ++whole.info.length;
    ucs_status_ptr_t part = post(peer.worker(), reporting, [&](Request& request) {
        if (peer.attach(request))
            start(request);
    });
    if (UCS_PTR_IS_PTR(part))
        peer.worker().requests.release(Request::from(part));
    else
        on_part_end(nullptr, UCS_PTR_RAW_STATUS(part), &whole);
}

} // namespace

ucs_status_ptr_t endpoint(Endpoint& endpoint, const Reporting& reporting) noexcept {
    return post(endpoint.worker(), reporting, [&](Request& request) {
        if (endpoint.attach(request))
            start(request);
    });
}

ucs_status_ptr_t worker(Worker& worker, const Reporting& reporting) noexcept {
    return post(worker, reporting, [&](Request& whole) {
        whole.serial = 0;
        whole.info.length = 1; // keeps it open until every part has been posted
        worker.peers.for_each([&](Peer& peer) {
            if (peer.status() == UCS_OK && (peer.scheduled() || peer.has_requests()))
                flush_part(whole, peer);
        });
        on_part_end(nullptr, UCS_OK, &whole);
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

} // namespace weft::ucp::flush
