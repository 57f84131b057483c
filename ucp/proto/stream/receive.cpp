#include "ucp/core/worker_core.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucp/proto/stream/state.hpp"
#include "ucp/proto/stream/stream.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::stream {

namespace {

Stream* find(Peer& peer, std::uint64_t ordinal) noexcept {
    const auto found = state_of(peer).by_ordinal.find(static_cast<std::uint32_t>(ordinal));
    return found != state_of(peer).by_ordinal.end() ? &found->second : nullptr;
}

/// `wanted` says that the client has just asked for bytes that are not here.
void return_credit(Peer& peer, bool wanted = false) noexcept {
    PeerState& streams = state_of(peer);
    const WorkerCore& worker = peer.worker();
    const bool full = worker.messages.bytes_held() > worker.context().settings().unexpected_limit &&
                      streams.available != 0 && streams.waiting_receives == 0;
    if (streams.owed >= credit::batch && (!full || wanted))
        peer.send_control(
            wire::StreamCredit{static_cast<std::uint64_t>(std::exchange(streams.owed, 0))});
}

void charge_for(Peer& peer, std::size_t size) noexcept {
    state_of(peer).owed += credit::cost_of(size);
    return_credit(peer);
}

/// A receive that waits in its stream's line.
class Receive final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::stream_receive;

    Receive(std::size_t element, bool wait_all) noexcept : element_(element), wait_all_(wait_all) {}

    bool takes_single_bytes() const noexcept { return element_ == 1; }
    bool waits_for_all() const noexcept { return wait_all_; }

    /// How many of `available` bytes it takes now.
    std::size_t share_of(std::size_t available) const noexcept {
        const std::size_t size = std::min(available, data().remaining());
        return size - size % element_;
    }

    bool is_satisfied() const noexcept {
        return data().remaining() == 0 || (!wait_all_ && data().offset() != 0);
    }

private:
    void release(Status /*status*/) noexcept override {
        request().info.length = data().offset();
        --state_of(peer()).waiting_receives;
    }

    /// Only while it has taken no bytes, which would be lost.
    void cancel() noexcept override;

    std::size_t element_; ///< It takes multiples of this many bytes.
    bool wait_all_;
};

void consume(Peer& peer, Stream& stream, std::size_t size) noexcept {
    state_of(peer).available -= size;
    if ((stream.available -= size) == 0)
        stream.unlink();
    stream.consumed += size;
}

Status take_held(Peer& peer, Stream& stream, Request& request) noexcept {
    Status status = UCS_OK;
    for (std::size_t left = request.as<Receive>().share_of(stream.available);
         left != 0 && status == UCS_OK;) {
        HeldMessage& piece = stream.pieces.front();
        const ucs::Bytes rest = piece.bytes().subspan(stream.consumed);
        const std::size_t size = std::min(left, rest.size());
        status = request.data.unpack(rest.first(size));
        consume(peer, stream, size);
        left -= size;
        if (size == rest.size()) {
            peer.worker().messages.destroy(piece);
            stream.consumed = 0;
        }
    }
    return status;
}

/// Gives held bytes to waiting receives. A callback may post another, or close the endpoint.
void serve(Peer& peer, std::uint32_t ordinal) noexcept {
    for (Stream* stream = nullptr;
         (stream = find(peer, ordinal)) != nullptr && !stream->receives.empty();) {
        Request& request = stream->receives.front();
        const Status status = take_held(peer, *stream, request);
        if (status == UCS_OK && !request.as<Receive>().is_satisfied())
            break;
        peer.finish(request, status);
    }
    return_credit(peer);
}

/// The receive that arriving bytes can go straight to.
Request* first_in_line(const Stream* stream) noexcept {
    return stream != nullptr && stream->available == 0 ? stream->receives.first() : nullptr;
}

void note_ready(Stream& stream) noexcept {
    if (stream.endpoint != nullptr && stream.available != 0 && !stream.linked())
        stream.endpoint->worker().state<WorkerState>().ready.push_new(stream);
}

void Receive::cancel() noexcept {
    if (request().peer == nullptr || data().offset() != 0)
        return;
    const std::shared_ptr<Peer> sender = peer().weak_from_this().lock();
    const std::uint32_t ordinal = request().attachment.endpoint;
    const Stream* stream = find(*sender, ordinal);
    const bool first = stream != nullptr && stream->receives.first() == &request();
    finish(UCS_ERR_CANCELED);
    // Less than one of its elements may be enough for the next.
    if (first)
        serve(*sender, ordinal);
}

Stream& stream_of(Peer& peer, std::uint32_t ordinal) {
    Stream& stream = state_of(peer).by_ordinal[ordinal];
    stream.endpoint = peer.find_endpoint(ordinal);
    return stream;
}

std::size_t element_of(const Buffer& buffer) noexcept {
    if (const StridedType* type = StridedType::from(buffer.datatype))
        return std::max<std::size_t>(type->element, 1);
    const bool counted = buffer.datatype_class() == UCP_DATATYPE_CONTIG;
    return counted ? std::max<std::size_t>(buffer.datatype >> UCP_DATATYPE_SHIFT, 1) : 1;
}

Status start_receive(Endpoint& endpoint, Stream& stream, Request& request,
                     bool immediate_only) noexcept {
    Peer& peer = endpoint.peer();
    const bool first = stream.receives.empty();
    const std::size_t size = first ? request.as<Receive>().share_of(stream.available) : 0;
    const bool ends_now =
        size == request.data.length() || (size != 0 && !request.as<Receive>().waits_for_all());
    // What has come can be read after a failure too.
    if (!ends_now && endpoint.status() != UCS_OK)
        return endpoint.status();
    if (!ends_now && immediate_only)
        return UCS_ERR_NO_RESOURCE;
    // It is in line meanwhile, so that a receive which its datatype posts comes after it.
    stream.receives.push_back(request);
    const Status status = first ? take_held(peer, stream, request) : UCS_OK;
    request.info.length = request.data.offset();
    request.leave_queue();
    if (ends_now || status != UCS_OK) {
        request.complete(status);
        first ? serve(peer, endpoint.ordinal()) : return_credit(peer);
    } else {
        if (endpoint.attach(request)) {
            first ? stream.receives.push_front(request) : stream.receives.push_back(request);
            ++state_of(peer).waiting_receives;
        }
        return_credit(peer);
    }
    return UCS_OK;
}

} // namespace

ucs_status_ptr_t receive(Endpoint& endpoint, const Buffer& buffer, bool wait_all,
                         const Reporting& reporting) noexcept {
    return endpoint.worker().requests.post(
        buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
            request.start<Receive>(wait_all ? 1 : element_of(buffer), wait_all);
            try {
                return start_receive(endpoint, stream_of(endpoint.peer(), endpoint.ordinal()),
                                     request, reporting.immediate_only);
            } catch (const std::bad_alloc&) {
                WEFT_LOG(error, "out of memory for a stream");
                return UCS_ERR_NO_MEMORY;
            }
        });
}

ucs_status_ptr_t lend(Endpoint& endpoint, std::size_t& length) noexcept {
    Peer& peer = endpoint.peer();
    Stream* stream = find(peer, endpoint.ordinal());
    if (stream == nullptr || stream->available == 0 || !stream->receives.empty()) {
        return_credit(peer, true);
        return UCS_STATUS_PTR(endpoint.status());
    }
    HeldMessage& piece = stream->pieces.front();
    length = piece.received - stream->consumed;
    // It is known again by its first byte.
    if (stream->consumed != 0)
        std::memmove(piece.data, piece.data + stream->consumed, length);
    consume(peer, *stream, length);
    stream->consumed = 0;
    peer.worker().messages.keep(piece);
    return_credit(peer);
    return piece.data;
}

void give_back(WorkerCore& worker, void* data) noexcept {
    if (data != nullptr)
        worker.messages.destroy(HeldMessage::of_data(data));
}

Endpoint* next_ready(WorkerCore& worker) noexcept {
    Stream* stream = worker.state<WorkerState>().ready.first();
    if (stream == nullptr)
        return nullptr;
    stream->unlink();
    return stream->endpoint;
}

void PeerState::on_retired(Peer& peer) noexcept {
    // An open endpoint can still read what has come.
    for (auto next = by_ordinal.begin(); next != by_ordinal.end();)
        if (const auto& [ordinal, stream] = *next++; stream.endpoint == nullptr)
            on_endpoint_closed(peer, ordinal);
}

void PeerState::take_over(Peer& stand_in) noexcept {
    by_ordinal.merge(state_of(stand_in).by_ordinal);
    waiting_receives += state_of(stand_in).waiting_receives;
}

// The endpoint gets what came before it.
void PeerState::on_endpoint_opened(Endpoint& endpoint) noexcept {
    if (Stream* stream = find(endpoint.peer(), endpoint.ordinal())) {
        stream->endpoint = &endpoint;
        note_ready(*stream);
    }
}

// Nobody can read that stream any more.
void PeerState::on_endpoint_closed(Peer& peer, std::uint32_t ordinal) noexcept {
    Stream* stream = find(peer, ordinal);
    if (stream == nullptr)
        return;
    stream->unlink();
    available -= stream->available;
    while (HeldMessage* piece = stream->pieces.first())
        peer.worker().messages.destroy(*piece);
    ucs::List<Request, InQueue> orphans;
    orphans.splice(stream->receives);
    by_ordinal.erase(ordinal);
    return_credit(peer);
    while (Request* request = orphans.first())
        peer.finish(*request, UCS_ERR_CANCELED);
}

void on_bytes(Peer& peer, const wire::Stream& header, ucs::Bytes payload) {
    const auto ordinal = static_cast<std::uint32_t>(header.endpoint);
    if (payload.empty() || !peer.worker().peers.awaits(peer, ordinal))
        return charge_for(peer, payload.size());
    WEFT_LOG(data, "got {} stream bytes from {}", payload.size(), peer.describe());
    Stream& stream = stream_of(peer, ordinal);
    if (Request* request = first_in_line(&stream);
        request != nullptr && request->as<Receive>().share_of(payload.size()) == payload.size()) {
        const Status status = request->data.unpack(payload);
        charge_for(peer, payload.size());
        if (status != UCS_OK || request->as<Receive>().is_satisfied())
            peer.finish(*request, status);
        return;
    }
    stream.pieces.push_back(peer.worker().messages.hold(payload.size(), payload));
    stream.available += payload.size();
    state_of(peer).available += payload.size();
    state_of(peer).owed += credit::cost_of(payload.size());
    note_ready(stream);
    serve(peer, ordinal);
}

uct::Slice place_for(Peer& peer, const wire::Stream& header, std::size_t size) noexcept {
    Request* request = first_in_line(find(peer, header.endpoint));
    if (request == nullptr || !request->as<Receive>().takes_single_bytes())
        return {};
    return request->data.next(size);
}

void on_placed(Peer& peer, const wire::Stream& header, std::size_t size) noexcept {
    Request& request = *first_in_line(find(peer, header.endpoint));
    request.data.skip(size);
    charge_for(peer, size);
    if (request.as<Receive>().is_satisfied())
        peer.finish(request, UCS_OK);
}

} // namespace weft::ucp::stream
