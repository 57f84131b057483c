#include "ucp/proto/eager/receive.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/am/am.hpp"
#include "ucp/proto/rendezvous/receive.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <unistd.h>

namespace weft::ucp::am {

namespace {

constexpr std::size_t largest_header = 16 * ucs::KiB;

WorkerState& state_of(const WorkerCore& worker) noexcept {
    return worker.state<WorkerState>();
}

PeerState& state_of(const Peer& peer) noexcept {
    return peer.state<PeerState>();
}

/// What a handler is about to be called with. Making it is the last step that can fail.
struct Call {
    explicit Call(const Handler& chosen) noexcept : handler(chosen) {}

    Call(Peer& peer, const wire::AmEnvelope& envelope, std::size_t length) {
        WorkerCore& worker = peer.worker();
        if (envelope.id < state_of(worker).handlers.size())
            handler = state_of(worker).handlers[envelope.id];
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

void discard(WorkerCore& worker, HeldMessage& message, Status status) noexcept {
    if (message.is_offer && !message.disposed)
        rendezvous::decline(*message.peer, message.offer(), status);
    message.disposed = true;
    if (!message.in_handler)
        worker.messages.destroy(message);
}

/// Runs the handler on a held message, which it may keep by returning `UCS_INPROGRESS`.
void call_with_held(WorkerCore& worker, const Call& call, ucs::Bytes header,
                    HeldMessage& message) noexcept {
    message.in_handler = true;
    const Status status =
        call(header, message.data, message.length,
             message.is_offer ? UCP_AM_RECV_ATTR_FLAG_RNDV : UCP_AM_RECV_ATTR_FLAG_DATA);
    message.in_handler = false;
    if (message.disposed || status != UCS_INPROGRESS)
        discard(worker, message, status);
}

bool can_lend(const WorkerState& state, const Handler& handler, ucs::Bytes data) noexcept {
    return !handler.keeps_data && (ucs::address_of(data.data()) & (state.alignment - 1)) == 0;
}

[[gnu::cold]] void warn_of_kept_loan(unsigned id) noexcept {
    WEFT_LOG(warn,
             "the handler of active message {} kept data that it was only lent; set it with "
             "UCP_AM_FLAG_PERSISTENT_DATA",
             id);
}

/// Runs the handler on the transport's own bytes.
[[gnu::always_inline]] inline void lend(WorkerState& state, const Call& call, unsigned id,
                                        ucs::Bytes header, ucs::Bytes data) noexcept {
    state.lent = data;
    const Status status = call(header, data.data(), data.size(), 0);
    state.lent = {};
    if (status == UCS_INPROGRESS) [[unlikely]]
        warn_of_kept_loan(id);
}

/// Holds a message with all that its handler will need later. `hold` makes it.
template <class Hold>
HeldMessage& hold_with_header(const wire::AmEnvelope& envelope, ucs::Bytes header, Hold&& hold) {
    auto header_copy = std::make_unique_for_overwrite<std::byte[]>(header.size());
    ucs::copy(header_copy.get(), header.data(), header.size());
    HeldMessage& message = hold();
    message.envelope = envelope;
    message.am_header = std::move(header_copy);
    return message;
}

void deliver_waiting(Peer& peer) noexcept;

/// Whether the peer may call this handler in this progress; see `WorkerState::has_turn`.
bool take_turn(Peer& peer, unsigned id) noexcept {
    WorkerState& state = state_of(peer.worker());
    if (!quirks::legacy_handlers_take_turns || id >= state.handlers.size() ||
        state.handlers[id].callback != nullptr || state.has_turn == &peer ||
        peer.status() != UCS_OK)
        return true;
    peer.worker().call_attention();
    if (state.has_turn != nullptr)
        return false;
    state.has_turn = &peer;
    return true;
}

void on_fetched(void* /*request*/, Status status, std::size_t /*length*/, void* held) noexcept {
    auto& message = *static_cast<HeldMessage*>(held);
    const std::shared_ptr<Peer> peer = message.peer;
    message.received = message.length;
    if (status != UCS_OK)
        peer->worker().messages.destroy(message);
    deliver_waiting(*peer);
}

/// A handler of the older API knows no rendezvous, so the data is fetched for it first. The
/// message returns to the front of the line meanwhile, and holds up those behind it.
void fetch_for_legacy_handler(Peer& peer, HeldMessage& message) {
    WorkerCore& worker = peer.worker();
    // Waiting for more memory than the host has would never end.
    const std::size_t limit = std::min(worker.context().settings().unexpected_limit,
                                       ::sysconf(_SC_PHYS_PAGES) * ucs::page_size());
    if (message.length > limit) {
        WEFT_LOG(error,
                 "dropped active message {} of {} bytes from {}; receive it with "
                 "ucp_worker_set_am_recv_handler, or raise WEFT_UNEXPECTED_LIMIT ({})",
                 message.envelope.id, message.length, peer.describe(), limit);
        discard(worker, message, UCS_ERR_EXCEEDS_LIMIT);
        return;
    }
    const wire::Offer offer = message.offer();
    Request* request = worker.requests.create_internal({});
    if (request == nullptr)
        throw std::bad_alloc();
    try {
        worker.messages.reserve_all(message, state_of(worker).alignment);
    } catch (const std::bad_alloc&) {
        request->complete(UCS_ERR_NO_MEMORY);
        throw;
    }
    request->callback = {Callback::Shape::am_nbx, on_fetched, &message};
    message.is_offer = false;
    state_of(peer).waiting.push_front(message);
    request->data.open({message.data, message.length}, Cursor::Use::unpack);
    rendezvous::receive(*request, peer, offer);
}

/// False if memory has run out, and the message is back at the front of the line.
bool deliver(Peer& peer, HeldMessage& message) noexcept {
    WorkerCore& worker = peer.worker();
    try {
        const Call call(peer, message.envelope, message.length);
        if (!call.has_handler())
            discard(worker, message, UCS_OK);
        else if (message.is_offer && call.handler.callback == nullptr)
            fetch_for_legacy_handler(peer, message);
        else
            call_with_held(worker, call, {message.am_header.get(), message.envelope.header_size},
                           message);
    } catch (const std::bad_alloc&) {
        if (!peer.ending()) {
            ucs::log::warn_once(
                "out of memory for incoming messages; they wait until some is freed");
            state_of(peer).waiting.push_front(message);
            return false;
        }
        WEFT_LOG(error, "out of memory for one of the last active messages of {}", peer.describe());
        worker.messages.destroy(message);
    }
    return true;
}

void await_turn(Peer& peer) noexcept {
    if (!state_of(peer).linked())
        peer.worker().state<WorkerState>().awaiting_turn.push_new(state_of(peer));
    peer.worker().call_attention();
}

/// Runs the handlers of the peer's held messages in order, up to one that is being fetched or has
/// to await its turn.
void deliver_waiting(Peer& peer) noexcept {
    ucs::List<HeldMessage>& waiting = state_of(peer).waiting;
    bool& delivering = state_of(peer).delivering;
    if (std::exchange(delivering, true))
        return;
    while (!waiting.empty() && (waiting.front().is_offer || waiting.front().is_complete())) {
        HeldMessage& message = waiting.front();
        if (!take_turn(peer, message.envelope.id)) {
            await_turn(peer);
            break;
        }
        peer.worker().messages.keep(message);
        // A worker that is being destroyed runs no more handlers.
        if (peer.status() != UCS_ERR_CANCELED && !deliver(peer, message)) {
            await_turn(peer);
            break;
        }
    }
    delivering = false;
}

/// Gives a held message to its handler, after the peer's earlier ones.
void deliver_in_order(Peer& peer, HeldMessage& message) noexcept {
    state_of(peer).waiting.push_back(message);
    deliver_waiting(peer);
}

void on_assembled(Peer& peer, HeldMessage& message, Status status) noexcept {
    if (status == UCS_OK)
        deliver_in_order(peer, message);
    else
        peer.worker().messages.destroy(message);
}

bool check_header_size(Peer& peer, bool valid) noexcept {
    if (!valid)
        peer.condemn(UCS_ERR_IO_ERROR, "it sent an active message with a wrong header length");
    return valid;
}

} // namespace

void set_up(WorkerCore& worker) noexcept {
    state_of(worker).alignment = worker.options().am_alignment;
    state_of(worker).max_header = std::min(worker.ports.common_payload(), largest_header);
}

std::size_t max_header(const WorkerCore& worker) noexcept {
    return state_of(worker).max_header;
}

void PeerState::on_failing(Peer& failing) noexcept {
    give_turn(failing);
}

void set_handler(WorkerCore& worker, unsigned id, const Handler& handler) {
    if (id > max_id)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "active message id {} is over the limit of {}", id,
                         max_id);
    if (id >= state_of(worker).handlers.size())
        state_of(worker).handlers.resize(id + 1);
    state_of(worker).handlers[id] = handler;
}

ucs_status_ptr_t receive_data(WorkerCore& worker, void* descriptor, const Buffer& buffer,
                              const Reporting& reporting) noexcept {
    HeldMessage* message =
        descriptor == state_of(worker).lent.data() ? nullptr : &HeldMessage::of_data(descriptor);
    if (message != nullptr && message->disposed) {
        WEFT_LOG(error, "the data of this active message was already received or released");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    const bool is_offer = message != nullptr && message->is_offer;
    if (reporting.immediate_only && is_offer)
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    bool started = false;
    const auto start = [&](Request& request) {
        started = true;
        if (is_offer)
            rendezvous::receive(request, *message->peer, message->offer());
        else
            request.fill(message != nullptr ? message->bytes() : state_of(worker).lent);
        if (message != nullptr) {
            message->disposed = true;
            discard(worker, *message, UCS_OK);
        }
    };
    ucs_status_ptr_t result = worker.requests.post(buffer, Cursor::Use::unpack, reporting, start);
    // A call that fails uses the descriptor up too, or the sender would wait for ever.
    if (!started && message != nullptr)
        discard(worker, *message, UCS_OK);
    return result;
}

void release_data(WorkerCore& worker, void* descriptor) noexcept {
    if (descriptor != nullptr && descriptor != state_of(worker).lent.data())
        discard(worker, HeldMessage::of_data(descriptor), UCS_OK);
}

bool try_deliver(WorkerCore& worker, Peer& peer, const wire::AmEnvelope& envelope,
                 ucs::Bytes payload) noexcept {
    WorkerState& state = state_of(worker);
    if (envelope.id >= state.handlers.size() || envelope.header_size > payload.size() ||
        envelope.reply_to != wire::AmEnvelope::no_reply || !state_of(peer).waiting.empty() ||
        ucs::is_slow_path_forced())
        return false;
    const Handler& handler = state.handlers[envelope.id];
    if (handler.callback == nullptr || !can_lend(state, handler, payload))
        return false;
    lend(state, Call(handler), envelope.id, payload.last(envelope.header_size),
         payload.first(payload.size() - envelope.header_size));
    return true;
}

void on_whole(Peer& peer, const wire::AmWhole& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size <= payload.size()))
        return;
    WorkerCore& worker = peer.worker();
    const ucs::Bytes user_header = payload.last(header.envelope.header_size);
    const ucs::Bytes data = payload.first(payload.size() - user_header.size());
    const auto hold = [&]() -> HeldMessage& {
        return worker.messages.hold(data.size(), data, state_of(worker).alignment);
    };
    if (!state_of(peer).waiting.empty() || !take_turn(peer, header.envelope.id)) [[unlikely]] {
        deliver_in_order(peer, hold_with_header(header.envelope, user_header, hold));
        return;
    }
    const Call call(peer, header.envelope, data.size());
    if (!call.has_handler())
        return;
    if (!can_lend(state_of(worker), call.handler, data))
        call_with_held(worker, call, user_header, hold());
    else
        lend(state_of(worker), call, header.envelope.id, user_header, data);
}

void on_first(Peer& peer, const wire::AmFirst& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size == payload.size()))
        return;
    WorkerCore& worker = peer.worker();
    HeldMessage& message = hold_with_header(header.envelope, payload, [&]() -> HeldMessage& {
        return worker.messages.hold(header.length, {}, state_of(worker).alignment);
    });
    if (header.length == 0)
        deliver_in_order(peer, message);
    else
        eager::begin(peer, 0, header.length, {&message, state_of(worker).alignment, on_assembled});
}

void on_offer(Peer& peer, const wire::AmOffer& header, ucs::Bytes payload) {
    if (!check_header_size(peer, header.envelope.header_size == payload.size()))
        return;
    HeldMessage& message = hold_with_header(header.envelope, payload, [&]() -> HeldMessage& {
        return peer.worker().messages.hold_offer(header.offer);
    });
    message.peer = peer.shared_from_this();
    deliver_in_order(peer, message);
}

void give_turn(Peer& peer) noexcept {
    if (!state_of(peer).linked())
        return;
    state_of(peer).unlink();
    peer.worker().state<WorkerState>().has_turn = &peer;
    peer.worker().call_attention();
    deliver_waiting(peer);
}

unsigned next_turn(WorkerCore& worker) noexcept {
    state_of(worker).has_turn = nullptr;
    const PeerState* next = state_of(worker).awaiting_turn.first();
    if (next == nullptr)
        return 0;
    give_turn(next->peer);
    return 1;
}

} // namespace weft::ucp::am
