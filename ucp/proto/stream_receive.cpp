#include "ucp/datatype/strided.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::stream {

namespace {

Stream* find(Peer& peer, std::uint64_t ordinal) noexcept {
    const auto found = peer.streams.by_ordinal.find(static_cast<std::uint32_t>(ordinal));
    return found != peer.streams.by_ordinal.end() ? &found->second : nullptr;
}

/// `wanted` says that the client has just asked for bytes that are not here.
void return_credit(Peer& peer, bool wanted = false) noexcept {
    Streams& streams = peer.streams;
    const Worker& worker = peer.worker();
    const bool full = worker.messages.bytes_held() > worker.context().settings().unexpected_limit &&
                      streams.available != 0 && streams.waiting_receives == 0;
    if (streams.owed >= credit::batch && (!full || wanted))
        peer.send_control(
            wire::StreamCredit{static_cast<std::uint64_t>(std::exchange(streams.owed, 0))});
}

void charge_for(Peer& peer, std::size_t size) noexcept {
    peer.streams.owed += credit::cost_of(size);
    return_credit(peer);
}

/// How many of `available` bytes a receive takes now.
std::size_t appetite(const Request& request, std::size_t available) noexcept {
    const std::size_t size = std::min(available, request.data.remaining());
    return size - size % request.transfer.stream.element;
}

bool is_satisfied(const Request& request) noexcept {
    return request.data.remaining() == 0 ||
           (!request.transfer.stream.wait_all && request.data.offset() != 0);
}

void leave_line(Request& request) noexcept {
    request.transfer.abandon = nullptr;
    request.info.length = request.data.offset();
    --request.peer->streams.waiting_receives;
}

void end(Request& request, Status status) noexcept {
    leave_line(request);
    request.peer->finish(request, status);
}

void consume(Peer& peer, Stream& stream, std::size_t size) noexcept {
    peer.streams.available -= size;
    if ((stream.available -= size) == 0)
        stream.unlink();
    stream.consumed += size;
}

Status take_held(Peer& peer, Stream& stream, Request& request) noexcept {
    Status status = UCS_OK;
    for (std::size_t left = appetite(request, stream.available); left != 0 && status == UCS_OK;) {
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
        if (status == UCS_OK && !is_satisfied(request))
            break;
        end(request, status);
    }
    return_credit(peer);
}

/// The receive that arriving bytes can go straight to.
Request* first_in_line(const Stream* stream) noexcept {
    return stream != nullptr && stream->available == 0 ? stream->receives.first() : nullptr;
}

void note_ready(Stream& stream) noexcept {
    if (stream.endpoint != nullptr && stream.available != 0 && !stream.linked())
        stream.endpoint->worker().ready_streams.push_new(stream);
}

Stream& stream_of(Peer& peer, std::uint32_t ordinal) {
    Stream& stream = peer.streams.by_ordinal[ordinal];
    if (const auto open = peer.endpoints.find(ordinal); open != peer.endpoints.end())
        stream.endpoint = open->second;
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
    const std::size_t size = first ? appetite(request, stream.available) : 0;
    const bool ends_now =
        size == request.data.length() || (size != 0 && !request.transfer.stream.wait_all);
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
            request.transfer.abandon = leave_line;
            first ? stream.receives.push_front(request) : stream.receives.push_back(request);
            ++peer.streams.waiting_receives;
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
            request.transfer.stream = {wait_all ? 1 : element_of(buffer), wait_all};
            try {
                return start_receive(endpoint, stream_of(endpoint.peer(), endpoint.ordinal()),
                                     request, reporting.immediate_only);
            } catch (const std::bad_alloc&) {
                WEFT_LOG(error, "out of memory for a stream");
                return UCS_ERR_NO_MEMORY;
            }
        });
}

void cancel(Request& request) noexcept {
    if (request.peer == nullptr || request.transfer.abandon != leave_line ||
        request.data.offset() != 0)
        return;
    const std::shared_ptr<Peer> peer = request.peer->weak_from_this().lock();
    const std::uint32_t ordinal = request.transfer.endpoint;
    const Stream* stream = find(*peer, ordinal);
    const bool first = stream != nullptr && stream->receives.first() == &request;
    end(request, UCS_ERR_CANCELED);
    // Less than one of its elements may be enough for the next.
    if (first)
        serve(*peer, ordinal);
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

void give_back(Worker& worker, void* data) noexcept {
    if (data != nullptr)
        worker.messages.destroy(HeldMessage::of_data(data));
}

Endpoint* next_ready(Worker& worker) noexcept {
    Stream* stream = worker.ready_streams.first();
    if (stream == nullptr)
        return nullptr;
    stream->unlink();
    return stream->endpoint;
}

void on_open(Endpoint& endpoint) noexcept {
    if (Stream* stream = find(endpoint.peer(), endpoint.ordinal())) {
        stream->endpoint = &endpoint;
        note_ready(*stream);
    }
}

void discard(Peer& peer, std::uint32_t ordinal) noexcept {
    Stream* stream = find(peer, ordinal);
    if (stream == nullptr)
        return;
    stream->unlink();
    peer.streams.available -= stream->available;
    while (HeldMessage* piece = stream->pieces.first())
        peer.worker().messages.destroy(*piece);
    ucs::List<Request, InQueue> orphans;
    orphans.splice(stream->receives);
    peer.streams.by_ordinal.erase(ordinal);
    return_credit(peer);
    while (Request* request = orphans.first())
        end(*request, UCS_ERR_CANCELED);
}

void on_bytes(Peer& peer, const wire::Stream& header, ucs::Bytes payload) {
    const auto ordinal = static_cast<std::uint32_t>(header.endpoint);
    if (payload.empty() || !peer.worker().peers.awaits(peer, ordinal))
        return charge_for(peer, payload.size());
    WEFT_LOG(data, "got {} stream bytes from {}", payload.size(), peer.describe());
    Stream& stream = stream_of(peer, ordinal);
    if (Request* request = first_in_line(&stream);
        request != nullptr && appetite(*request, payload.size()) == payload.size()) {
        const Status status = request->data.unpack(payload);
        charge_for(peer, payload.size());
        if (status != UCS_OK || is_satisfied(*request))
            end(*request, status);
        return;
    }
    stream.pieces.push_back(peer.worker().messages.hold(payload.size(), payload));
    stream.available += payload.size();
    peer.streams.available += payload.size();
    peer.streams.owed += credit::cost_of(payload.size());
    note_ready(stream);
    serve(peer, ordinal);
}

uct::Slice place_for(Peer& peer, const wire::Stream& header, std::size_t size) noexcept {
    Request* request = first_in_line(find(peer, header.endpoint));
    if (request == nullptr || request->transfer.stream.element != 1)
        return {};
    return request->data.next(size);
}

void on_placed(Peer& peer, const wire::Stream& header, std::size_t size) noexcept {
    Request& request = *first_in_line(find(peer, header.endpoint));
    request.data.skip(size);
    charge_for(peer, size);
    if (is_satisfied(request))
        end(request, UCS_OK);
}

} // namespace weft::ucp::stream
