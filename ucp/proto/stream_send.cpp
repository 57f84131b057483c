#include "ucp/proto/eager.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::stream {

namespace {

bool send_piece(Request& request) noexcept {
    Peer& peer = *request.peer;
    Streams& streams = peer.streams;
    if (streams.credit <= 0) {
        streams.stalled.push_back(request);
        return true;
    }
    const std::size_t before = request.data.offset();
    bool stuck = false;
    if (!eager::send_fragment(request, wire::Stream{request.transfer.partner, before}, stuck))
        return false;
    streams.credit -= credit::cost_of(request.data.offset() - before);
    if (stuck) {
        eager::fail_stuck(request);
    } else if (request.data.remaining() == 0) {
        peer.traffic->add(1, 0);
        peer.finish_sent(request);
    }
    return true;
}

bool try_send_whole(Endpoint& endpoint, const Buffer& buffer) noexcept {
    Peer& peer = endpoint.peer();
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !endpoint.can_send_whole(length) || peer.streams.credit <= 0)
        return false;
    const auto fill = [&](std::byte* payload) {
        ucs::copy(payload, buffer.base, length);
        return length;
    };
    if (!peer.send_now(wire::Stream{endpoint.partner(), 0}, length, fill))
        return false;
    peer.streams.credit -= credit::cost_of(length);
    peer.traffic->add(1, length);
    return true;
}

} // namespace

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer,
                      const Reporting& reporting) noexcept {
    if (endpoint.ordinal() == Endpoint::reply_ordinal) [[unlikely]] {
        WEFT_LOG(error, "this reply endpoint pairs with none, so it has no stream; create an "
                        "endpoint on each side");
        return UCS_STATUS_PTR(UCS_ERR_NOT_CONNECTED);
    }
    if (try_send_whole(endpoint, buffer))
        return endpoint.report_sent(reporting);
    return endpoint.post_send(buffer, reporting, [&](Request& request) {
        request.transfer.advance = send_piece;
        endpoint.peer().queue_message(request);
    });
}

bool stall_behind_sends(Request& request) noexcept {
    ucs::List<Request, InQueue>& stalled = request.peer->streams.stalled;
    if (stalled.empty())
        return false;
    stalled.push_back(request);
    return true;
}

void on_credit(Peer& peer, const wire::StreamCredit& header) noexcept {
    Streams& streams = peer.streams;
    const auto bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(header.bytes, UINT32_MAX));
    streams.credit = std::min(streams.credit + bytes, credit::window);
    if (streams.credit > 0)
        peer.resume_messages(streams.stalled);
}

} // namespace weft::ucp::stream
