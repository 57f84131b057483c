#include "ucp/proto/eager.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/proto/tag.hpp"

namespace weft::ucp::tag {

namespace {

/// Gives the part of a message that has arrived to a receive, and directs the rest to it too.
void start_filling(Request& request, Peer& peer, std::size_t length, ucs::Bytes arrived) noexcept {
    request.info.length = length;
    const Status status =
        length <= request.data.length() ? request.data.unpack(arrived) : request.truncated();
    if (status != UCS_OK)
        request.complete(status);
    else if (peer.attach(request))
        peer.assembly.request = &request;
}

void acknowledge(Peer& peer, ucs::SlotId sync) noexcept {
    if (sync != ucs::SlotId::none)
        peer.send_control(wire::Done{sync, UCS_OK});
}

void set_aside(Worker& worker, HeldMessage& message) noexcept {
    worker.unexpected.remove(message);
    worker.messages.keep(message);
    message.probed = true;
}

/// MPICH 5 links a receive from MPI_ANY_SOURCE to its MPI request only after the posting call, and
/// hangs if the callback has run by then. These are its masks, with a tag and without.
bool must_postpone(std::uint64_t mask, const Reporting& reporting) noexcept {
    return (mask == 0xffff'0000'ffff'ffff || mask == 0xffff'0000'e000'0000) &&
           reporting.always_request && !reporting.immediate_only &&
           reporting.callback.shape == Callback::Shape::tag_nbx;
}

[[gnu::noinline]] void postpone(Worker& worker, Request& request, HeldMessage& message) noexcept {
    set_aside(worker, message);
    request.transfer.match = &message;
    request.transfer.advance = [](Request& due) noexcept {
        deliver(due.pool->worker(), due, *due.transfer.match);
        return true;
    };
    worker.postpone(request);
}

} // namespace

void deliver(Worker& worker, Request& request, HeldMessage& message) noexcept {
    // The message is on no matcher's list, so a callback from here can't get at it.
    Peer* peer = message.peer.get();
    request.info = {message.tag, message.length};
    if (peer != nullptr)
        acknowledge(*peer, message.sync);

    if (message.failure != UCS_OK) {
        request.complete(message.failure);
    } else if (message.complete()) {
        request.fill(message.bytes());
    } else if (message.is_offer) {
        rendezvous::receive(request, *peer, message.offer());
    } else {
        peer->assembly.message = nullptr;
        start_filling(request, *peer, message.length, message.bytes());
    }
    worker.messages.destroy(message);
    if (!worker.throttled.empty()) [[unlikely]]
        credit::lift_throttles(worker);
}

ucs_status_ptr_t receive(Worker& worker, const Buffer& buffer, std::uint64_t tag,
                         std::uint64_t mask, const Reporting& reporting) noexcept {
    const auto would_wait = [&] {
        const HeldMessage* message = worker.unexpected.find(tag, mask);
        return message == nullptr || !message->complete();
    };
    if (reporting.immediate_only && would_wait())
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    // The match is looked for last, as the client's code that starts a request may take messages.
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (reporting.immediate_only && would_wait())
            return UCS_ERR_NO_RESOURCE;
        if (HeldMessage* message = worker.unexpected.find(tag, mask); message == nullptr) {
            worker.posted.post(request, tag, mask);
        } else if (must_postpone(mask, reporting)) {
            postpone(worker, request, *message);
        } else {
            worker.unexpected.remove(*message);
            deliver(worker, request, *message);
        }
        return UCS_OK;
    });
}

HeldMessage* probe(Worker& worker, std::uint64_t tag, std::uint64_t mask, bool remove) noexcept {
    HeldMessage* message = worker.unexpected.find(tag, mask);
    if (message != nullptr && remove)
        set_aside(worker, *message);
    return message;
}

ucs_status_ptr_t receive_message(Worker& worker, const Buffer& buffer, HeldMessage& message,
                                 const Reporting& reporting) noexcept {
    if (reporting.immediate_only && !message.complete())
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (!message.probed)
            worker.unexpected.remove(message);
        deliver(worker, request, message);
    });
}

void discard_unexpected(Worker& worker, std::uint64_t tag) noexcept {
    while (HeldMessage* message = worker.unexpected.find(tag, UINT64_MAX)) {
        worker.unexpected.remove(*message);
        if (message->peer && message->peer->assembly.message == message)
            message->peer->assembly.message = nullptr;
        worker.messages.destroy(*message);
    }
    if (!worker.throttled.empty())
        credit::lift_throttles(worker);
}

void cancel(Worker& worker, Request& request) noexcept {
    worker.posted.remove(request);
    request.info = {};
    request.complete(UCS_ERR_CANCELED);
}

void on_whole(Peer& peer, const wire::TagWhole& header, ucs::Bytes payload) {
    Worker& worker = peer.worker();
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: eager", header.tag, payload.size(),
             peer.describe());
    if (Request* request = worker.posted.take(header.tag)) {
        request->fill(payload);
    } else {
        HeldMessage& message = worker.messages.hold(payload.size(), payload);
        message.tag = header.tag;
        worker.unexpected.push(message);
    }
    credit::charge(peer, payload.size());
}

void on_first(Peer& peer, const wire::TagFirst& header, ucs::Bytes payload) {
    if (payload.size() > header.length) {
        peer.condemn(UCS_ERR_IO_ERROR, "it sent a fragment longer than its message");
        return;
    }
    Worker& worker = peer.worker();
    const bool whole = payload.size() == header.length;
    const Assembly assembly = whole ? Assembly{} : Assembly{payload.size(), header.length};
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: eager", header.tag, header.length,
             peer.describe());

    if (Request* request = worker.posted.take(header.tag)) {
        peer.assembly = assembly;
        acknowledge(peer, header.sync);
        if (whole)
            request->fill(payload);
        else
            start_filling(*request, peer, header.length, payload);
    } else {
        HeldMessage& message = worker.messages.hold(header.length, payload);
        message.tag = header.tag;
        message.sync = header.sync;
        if (!whole || header.sync != ucs::SlotId::none)
            message.peer = peer.shared_from_this();
        peer.assembly = assembly;
        peer.assembly.message = whole ? nullptr : &message;
        worker.unexpected.push(message);
    }
    credit::charge(peer, header.length);
}

void on_offer(Peer& peer, const wire::TagOffer& header) {
    Worker& worker = peer.worker();
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: rendezvous", header.tag, header.offer.length,
             peer.describe());
    if (Request* request = worker.posted.take(header.tag)) {
        rendezvous::receive(*request, peer, header.offer);
        return;
    }
    HeldMessage& message = worker.messages.hold_offer(header.offer);
    message.tag = header.tag;
    message.peer = peer.shared_from_this();
    worker.unexpected.push(message);
}

} // namespace weft::ucp::tag
