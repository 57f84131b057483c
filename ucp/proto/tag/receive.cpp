#include "ucp/proto/eager/receive.hpp"
#include "ucp/proto/eager/send.hpp"
#include "ucp/proto/rendezvous/receive.hpp"
#include "ucp/proto/tag/tag.hpp"

namespace weft::ucp::tag {

namespace {

WorkerState& state_of(const WorkerCore& worker) noexcept {
    return worker.state<WorkerState>();
}

/// Gives the part of a message that has arrived to a receive, and directs the rest to it too.
void start_filling(Request& request, Peer& peer, std::size_t length, ucs::Bytes arrived) noexcept {
    request.info.length = length;
    const Status status =
        length <= request.data.length() ? request.data.unpack(arrived) : request.truncated();
    if (status != UCS_OK)
        request.complete(status);
    else
        eager::direct_to(peer, request);
}

void acknowledge(Peer& peer, ucs::SlotId sync) noexcept {
    if (sync != ucs::SlotId::none)
        peer.send_control(wire::Matched{sync});
}

void set_aside(WorkerCore& worker, HeldMessage& message) noexcept {
    state_of(worker).unexpected.remove(message);
    worker.messages.keep(message);
    message.probed = true;
}

/// Gives a held message, which is on no matcher's list, to a receive, and destroys it.
void deliver(WorkerCore& worker, Request& request, HeldMessage& message) noexcept {
    Peer* peer = message.peer.get();
    request.info = {message.tag, message.length};
    if (peer != nullptr)
        acknowledge(*peer, message.sync);

    if (message.failure != UCS_OK) {
        request.complete(message.failure);
    } else if (message.is_complete()) {
        request.fill(message.bytes());
    } else if (message.is_offer) {
        rendezvous::receive(request, *peer, message.offer());
    } else {
        eager::stop_holding(*peer, message);
        start_filling(request, *peer, message.length, message.bytes());
    }
    worker.messages.destroy(message);
    if (!worker.throttled.empty()) [[unlikely]]
        credit::lift_throttles(worker);
}

/// A receive that has matched a held message, and takes it in the next progress.
class DeferredMatch final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::deferred_match;

    explicit DeferredMatch(HeldMessage* message) noexcept : message_(message) {}

    bool advance() noexcept override {
        deliver(request().pool->worker(), request(), *message_);
        return true;
    }

private:
    HeldMessage* message_;
};

bool must_defer(std::uint64_t mask, const Reporting& reporting) noexcept {
    return quirks::defers_match(mask) && reporting.always_request && !reporting.immediate_only &&
           reporting.callback.shape == Callback::Shape::tag_nbx;
}

[[gnu::noinline]] void defer(WorkerCore& worker, Request& request, HeldMessage& message) noexcept {
    set_aside(worker, message);
    request.start<DeferredMatch>(&message);
    worker.postpone(request);
}

void note_failure(Peer& /*peer*/, HeldMessage& message, Status status) noexcept {
    message.failure = status;
}

} // namespace

ucs_status_ptr_t receive(WorkerCore& worker, const Buffer& buffer, std::uint64_t tag,
                         std::uint64_t mask, const Reporting& reporting) noexcept {
    const auto would_wait = [&] {
        const HeldMessage* message = state_of(worker).unexpected.find(tag, mask);
        return message == nullptr || !message->is_complete();
    };
    if (reporting.immediate_only && would_wait())
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    // The match is looked for last, as the client's code that starts a request may take messages.
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (reporting.immediate_only && would_wait())
            return UCS_ERR_NO_RESOURCE;
        if (HeldMessage* message = state_of(worker).unexpected.find(tag, mask);
            message == nullptr) {
            WEFT_LOG(data, "posted a receive for tag {:#x}, mask {:#x}, up to {} bytes", tag, mask,
                     request.data.length());
            state_of(worker).posted.post(request, tag, mask);
        } else if (must_defer(mask, reporting)) {
            defer(worker, request, *message);
        } else {
            state_of(worker).unexpected.remove(*message);
            deliver(worker, request, *message);
        }
        return UCS_OK;
    });
}

HeldMessage* probe(WorkerCore& worker, std::uint64_t tag, std::uint64_t mask,
                   bool remove) noexcept {
    HeldMessage* message = state_of(worker).unexpected.find(tag, mask);
    if (message != nullptr && remove)
        set_aside(worker, *message);
    return message;
}

ucs_status_ptr_t receive_message(WorkerCore& worker, const Buffer& buffer, HeldMessage& message,
                                 const Reporting& reporting) noexcept {
    if (reporting.immediate_only && !message.is_complete())
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (!message.probed)
            state_of(worker).unexpected.remove(message);
        deliver(worker, request, message);
    });
}

void discard_unexpected(WorkerCore& worker, std::uint64_t tag) noexcept {
    while (HeldMessage* message = state_of(worker).unexpected.find(tag, UINT64_MAX)) {
        state_of(worker).unexpected.remove(*message);
        if (message->peer)
            eager::stop_holding(*message->peer, *message);
        worker.messages.destroy(*message);
    }
    if (!worker.throttled.empty())
        credit::lift_throttles(worker);
}

void PostedReceive::cancel() noexcept {
    Request& own = request();
    state_of(own.pool->worker()).posted.remove(own);
    own.info = {};
    own.complete(UCS_ERR_CANCELED);
}

std::string PostedReceive::describe() const {
    return ucs::format("receive of up to {} bytes, waiting for tag {:#x}", data().length(),
                       request().info.sender_tag);
}

void shut_down(WorkerCore& worker) noexcept {
    state_of(worker).posted.disown_all();
    while (HeldMessage* message = state_of(worker).unexpected.oldest()) {
        state_of(worker).unexpected.remove(*message);
        worker.messages.destroy(*message);
    }
}

void on_whole(Peer& peer, const wire::TagWhole& header, ucs::Bytes payload) {
    WorkerCore& worker = peer.worker();
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: eager", header.tag, payload.size(),
             peer.describe());
    if (Request* request = state_of(worker).posted.take(header.tag)) {
        request->fill(payload);
    } else {
        HeldMessage& message = worker.messages.hold(payload.size(), payload);
        message.tag = header.tag;
        state_of(worker).unexpected.push(message);
    }
    credit::charge(peer, payload.size());
}

void on_first(Peer& peer, const wire::TagFirst& header, ucs::Bytes payload) {
    if (payload.size() > header.length) {
        peer.condemn(UCS_ERR_IO_ERROR, "it sent a fragment longer than its message");
        return;
    }
    WorkerCore& worker = peer.worker();
    const bool whole = payload.size() == header.length;
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: eager", header.tag, header.length,
             peer.describe());

    if (Request* request = state_of(worker).posted.take(header.tag)) {
        acknowledge(peer, header.sync);
        state_of(worker).has_matched_long = true;
        if (whole) {
            request->fill(payload);
        } else {
            eager::begin(peer, payload.size(), header.length);
            start_filling(*request, peer, header.length, payload);
        }
    } else {
        HeldMessage& message = worker.messages.hold(header.length, payload);
        message.tag = header.tag;
        message.sync = header.sync;
        if (!whole || header.sync != ucs::SlotId::none)
            message.peer = peer.shared_from_this();
        if (!whole)
            eager::begin(peer, payload.size(), header.length, {&message, 1, note_failure});
        state_of(worker).unexpected.push(message);
    }
    eager::note_inflow(peer, header.length);
    credit::charge(peer, header.length);
}

void on_offer(Peer& peer, const wire::TagOffer& header) {
    WorkerCore& worker = peer.worker();
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: rendezvous", header.tag, header.offer.length,
             peer.describe());
    eager::note_inflow(peer, header.offer.length);
    if (Request* request = state_of(worker).posted.take(header.tag)) {
        rendezvous::receive(*request, peer, header.offer);
        return;
    }
    HeldMessage& message = worker.messages.hold_offer(header.offer);
    message.tag = header.tag;
    message.peer = peer.shared_from_this();
    state_of(worker).unexpected.push(message);
}

} // namespace weft::ucp::tag
