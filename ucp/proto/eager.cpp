#include "ucp/proto/eager.hpp"

#include "ucp/proto/am.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp::eager {

namespace {

bool succeed(Request& request) noexcept {
    request.peer->finish_sent(request);
    return true;
}

void tell_abort(Request& request) noexcept {
    request.peer->send_control(wire::Abort{});
}

bool send_more(Request& request) noexcept {
    bool stuck = false;
    if (!send_fragment(request, wire::More{request.data.offset()}, stuck))
        return false;
    send_rest(request, stuck);
    return true;
}

} // namespace

void fail_stuck(Request& request) noexcept {
    request.peer->finish(request, request.data.explain_failure());
}

void send_rest(Request& request, bool stuck) noexcept {
    Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    if (request.data.remaining() != 0) {
        transfer.advance = send_more;
        transfer.abandon = tell_abort;
        if (stuck)
            fail_stuck(request);
        return;
    }
    transfer.abandon = nullptr;
    if (transfer.awaits_done) {
        request.leave_queue();
    } else if (request.posting && !peer.credit.ample()) {
        // The bytes are on their way. Completing only in progress makes a caller that otherwise
        // never polls read the credit that is waiting for it, well before it runs out.
        transfer.advance = succeed;
        peer.queue_data(request);
    } else {
        succeed(request);
    }
}

void abort_assembly(Peer& peer, Status status) noexcept {
    const Assembly assembly = std::exchange(peer.assembly, {});
    if (assembly.request != nullptr)
        peer.finish(*assembly.request, status);
    else if (assembly.message != nullptr && assembly.message->is_am)
        peer.worker().messages.destroy(*assembly.message);
    else if (assembly.message != nullptr)
        assembly.message->failure = status;
}

void on_more(Peer& peer, const wire::More& header, ucs::Bytes payload) {
    Assembly& assembly = peer.assembly;
    if (header.offset != assembly.offset || payload.size() > assembly.length - assembly.offset) {
        peer.condemn(UCS_ERR_IO_ERROR, "it sent a fragment that belongs to no message");
        return;
    }
    Worker& worker = peer.worker();
    HeldMessage* message = assembly.message;
    if (message != nullptr)
        worker.messages.append(*message, payload, message->is_am ? worker.am.alignment : 1);
    assembly.offset += payload.size();
    const bool last = !assembly.active();
    Request* request = assembly.request;
    if (last)
        assembly = {};

    if (request != nullptr) {
        if (const Status status = request->data.unpack(payload); status != UCS_OK || last)
            peer.finish(*request, status);
    } else if (message != nullptr && message->is_am && last) {
        am::deliver_in_turn(peer, *message);
    }
}

uct::Slice place_for(Peer& peer, const wire::More& header, std::size_t size) noexcept {
    const Assembly& assembly = peer.assembly;
    if (header.offset != assembly.offset || size > assembly.length - assembly.offset)
        return {};
    if (assembly.request != nullptr)
        return assembly.request->data.next(size);
    HeldMessage* message = assembly.message;
    if (message == nullptr)
        return {};
    return {{message->data, 0, message->capacity},
            message->received,
            std::min(size, message->capacity - message->received)};
}

void on_placed(Peer& peer, const wire::More& /*header*/, std::size_t size) noexcept {
    peer.assembly.offset += size;
    const Assembly assembly = peer.assembly;
    if (!assembly.active())
        peer.assembly = {};
    if (assembly.request != nullptr)
        assembly.request->data.skip(size);
    else
        assembly.message->received += size;
    if (assembly.active())
        return;
    if (assembly.request != nullptr)
        peer.finish(*assembly.request, UCS_OK);
    else if (assembly.message->is_am)
        am::deliver_in_turn(peer, *assembly.message);
}

} // namespace weft::ucp::eager
