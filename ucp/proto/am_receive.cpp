#include "ucp/proto/am.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::am {

namespace {

/// What a handler is about to be called with. Making it is the last step that can fail.
struct Call {
    Call(Peer& peer, const wire::AmEnvelope& envelope, std::size_t length) {
        Worker& worker = peer.worker();
        if (envelope.id < worker.am.handlers.size())
            handler = worker.am.handlers[envelope.id];
        if (!has_handler()) {
            WEFT_LOG(warn, "dropped active message {} from {}: set a handler for that id first",
                     envelope.id, peer.describe());
            return;
        }
        if (envelope.reply_to != wire::AmEnvelope::no_reply)
            reply = worker.peers.reply_endpoint(peer, envelope.reply_to - 1).handle();
        WEFT_LOG(data, "got active message {}, {} + {} bytes, from {}", envelope.id,
                 envelope.header_size, length, peer.describe());
    }

    bool has_handler() const noexcept {
        return handler.callback != nullptr || handler.legacy_callback != nullptr;
    }

    Status operator()(ucs::Bytes header, const void* data, std::size_t length,
                      std::uint64_t attributes) const noexcept {
        void* bytes = const_cast<void*>(data);
        if (handler.callback == nullptr)
            return handler.legacy_callback(handler.argument, bytes, length, reply,
                                           attributes != 0 ? UCP_CB_PARAM_FLAG_DATA : 0);
        const ucp_am_recv_param_t param{
            reply != nullptr ? attributes | UCP_AM_RECV_ATTR_FIELD_REPLY_EP : attributes, reply};
        return handler.callback(handler.argument, header.empty() ? nullptr : header.data(),
                                header.size(), bytes, length, &param);
    }

    Handler handler;
    ucp_ep_h reply = nullptr;
};

void discard(Worker& worker, HeldMessage& message, Status status) noexcept {
    if (message.is_offer && !message.disposed)
        rendezvous::decline(*message.peer, message.offer(), status);
    message.disposed = true;
    if (!message.in_handler)
        worker.messages.destroy(message);
}

/// Runs the handler on a held message, which it may keep by returning `UCS_INPROGRESS`.
void call_with_held(Worker& worker, const Call& call, ucs::Bytes header,
                    HeldMessage& message) noexcept {
    message.in_handler = true;
    const Status status =
        call(header, message.data, message.length,
             message.is_offer ? UCP_AM_RECV_ATTR_FLAG_RNDV : UCP_AM_RECV_ATTR_FLAG_DATA);
    message.in_handler = false;
    if (message.disposed || status != UCS_INPROGRESS)
        discard(worker, message, status);
}

/// Holds a message whose data is still to come, with its header.
HeldMessage& hold_incomplete(Peer& peer, const wire::AmEnvelope& envelope, ucs::Bytes header,
                             std::size_t length) {
    Worker& worker = peer.worker();
    auto header_copy = std::make_unique_for_overwrite<std::byte[]>(header.size());
    ucs::copy(header_copy.get(), header.data(), header.size());
    HeldMessage& message = worker.messages.hold(length, {}, worker.am.alignment);
    message.is_am = true;
    message.envelope = envelope;
    message.am_header = std::move(header_copy);
    return message;
}

void on_fetched(void* /*request*/, Status status, std::size_t /*length*/, void* held) noexcept {
    auto& message = *static_cast<HeldMessage*>(held);
    Peer& peer = *message.peer;
    if (status == UCS_OK) {
        message.received = message.length;
        deliver_assembled(peer, message);
    } else {
        peer.worker().messages.destroy(message);
    }
}

/// A handler of the older API knows no rendezvous, so the data is fetched for it first.
void fetch_for_legacy_handler(Peer& peer, const wire::AmOffer& header) {
    Worker& worker = peer.worker();
    const std::size_t limit = worker.context().settings().unexpected_limit;
    if (header.offer.length > limit) {
        WEFT_LOG(error,
                 "dropped active message {} of {} bytes from {}; receive it with "
                 "ucp_worker_set_am_recv_handler, or raise WEFT_UNEXPECTED_LIMIT ({})",
                 header.envelope.id, header.offer.length, peer.describe(), limit);
        rendezvous::decline(peer, header.offer, UCS_ERR_EXCEEDS_LIMIT);
        return;
    }
    wire::AmEnvelope envelope = header.envelope;
    envelope.header_size = 0;
    HeldMessage& message = hold_incomplete(peer, envelope, {}, header.offer.length);
    const Reporting reporting{.callback = {Callback::Shape::am_nbx, on_fetched, &message}};
    Request* request = nullptr;
    try {
        worker.messages.reserve_all(message, worker.am.alignment);
        request = worker.requests.create(reporting);
        if (request == nullptr)
            throw std::bad_alloc();
    } catch (const std::bad_alloc&) {
        worker.messages.destroy(message);
        throw;
    }
    message.peer = peer.shared_from_this();
    request->posting = false;
    request->released = true;
    request->data.open({message.data, message.length}, Cursor::Use::unpack);
    rendezvous::receive(*request, peer, header.offer);
}

bool check_header_size(Peer& peer, bool valid) noexcept {
    if (!valid)
        peer.condemn(UCS_ERR_IO_ERROR, "it sent an active message with a wrong header length");
    return valid;
}

} // namespace

void set_handler(Worker& worker, unsigned id, const Handler& handler) {
    if (id > max_id)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "active message id {} is over the limit of {}", id,
                         max_id);
    if (id >= worker.am.handlers.size())
        worker.am.handlers.resize(id + 1);
    worker.am.handlers[id] = handler;
}

ucs_status_ptr_t receive_data(Worker& worker, void* descriptor, const Buffer& buffer,
                              const Reporting& reporting) noexcept {
    HeldMessage* message =
        descriptor == worker.am.lent.data() ? nullptr : &HeldMessage::of_data(descriptor);
    if (message != nullptr && message->disposed) {
        WEFT_LOG(error, "the data of this active message was already received or released");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    const bool is_offer = message != nullptr && message->is_offer;
    if (reporting.immediate_only && is_offer)
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (is_offer)
            rendezvous::receive(request, *message->peer, message->offer());
        else
            request.fill(message != nullptr ? message->bytes() : worker.am.lent);
        if (message != nullptr) {
            message->disposed = true;
            discard(worker, *message, UCS_OK);
        }
    });
}

void release_data(Worker& worker, void* descriptor) noexcept {
    if (descriptor != nullptr && descriptor != worker.am.lent.data())
        discard(worker, HeldMessage::of_data(descriptor), UCS_OK);
}

void on_whole(Peer& peer, const wire::AmWhole& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size <= payload.size()))
        return;
    Worker& worker = peer.worker();
    const ucs::Bytes user_header = payload.last(header.envelope.header_size);
    const ucs::Bytes data = payload.first(payload.size() - user_header.size());
    const Call call(peer, header.envelope, data.size());
    if (!call.has_handler())
        return;
    if (call.handler.keeps_data ||
        (ucs::address_of(data.data()) & (worker.am.alignment - 1)) != 0) {
        call_with_held(worker, call, user_header,
                       worker.messages.hold(data.size(), data, worker.am.alignment));
        return;
    }
    worker.am.lent = data;
    const Status status = call(user_header, data.data(), data.size(), 0);
    worker.am.lent = {};
    if (status == UCS_INPROGRESS) [[unlikely]]
        WEFT_LOG(warn,
                 "the handler of active message {} kept data that it was only lent; set it "
                 "with UCP_AM_FLAG_PERSISTENT_DATA",
                 header.envelope.id);
}

void on_first(Peer& peer, const wire::AmFirst& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size == payload.size()))
        return;
    HeldMessage& message = hold_incomplete(peer, header.envelope, payload, header.length);
    if (header.length == 0)
        deliver_assembled(peer, message);
    else
        peer.assembly = {0, header.length, nullptr, &message};
}

void on_offer(Peer& peer, const wire::AmOffer& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size == payload.size()))
        return;
    const Call call(peer, header.envelope, header.offer.length);
    if (!call.has_handler()) {
        rendezvous::decline(peer, header.offer, UCS_OK);
    } else if (call.handler.callback == nullptr) {
        fetch_for_legacy_handler(peer, header);
    } else {
        HeldMessage& message = peer.worker().messages.hold_offer(header.offer);
        message.peer = peer.shared_from_this();
        call_with_held(peer.worker(), call, payload, message);
    }
}

void deliver_assembled(Peer& peer, HeldMessage& message) noexcept {
    Worker& worker = peer.worker();
    try {
        const Call call(peer, message.envelope, message.length);
        if (call.has_handler()) {
            call_with_held(worker, call, {message.am_header.get(), message.envelope.header_size},
                           message);
            return;
        }
    } catch (const std::bad_alloc&) {
        peer.condemn(UCS_ERR_NO_MEMORY, "out of memory for a reply endpoint");
    }
    worker.messages.destroy(message);
}

} // namespace weft::ucp::am
