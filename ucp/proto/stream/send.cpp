#include "ucp/core/worker_core.hpp"
#include "ucp/proto/stream/state.hpp"
#include "ucp/proto/stream/stream.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::stream {

namespace {

/// Without credit it stalls, so that other kinds of message can pass it.
class Send final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::stream_send;

    bool advance() noexcept override {
        PeerState& streams = state_of(peer());
        if (streams.credit <= 0) {
            peer().queues.stall(request());
            return true;
        }
        const std::size_t before = data().offset();
        const Fragment fragment =
            send_fragment(request(), wire::Stream{request().attachment.partner, before});
        if (fragment == Fragment::no_room)
            return false;
        streams.credit -= credit::cost_of(data().offset() - before);
        if (fragment == Fragment::empty) {
            finish(data().explain_failure());
        } else if (data().remaining() == 0) {
            peer().lane.traffic().add(1, 0);
            peer().finish_sent(request());
        }
        return true;
    }
};

bool try_send_whole(Endpoint& endpoint, const Buffer& buffer) noexcept {
    Peer& peer = endpoint.peer();
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !endpoint.can_send_whole(length) || state_of(peer).credit <= 0)
        return false;
    const auto fill = [&](std::byte* payload) {
        ucs::copy(payload, buffer.base, length);
        return length;
    };
    if (!peer.lane.send_now(wire::Stream{endpoint.partner(), 0}, length, fill))
        return false;
    state_of(peer).credit -= credit::cost_of(length);
    peer.lane.traffic().add(1, length);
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
        request.start<Send>();
        endpoint.peer().queues.push_message(request);
    });
}

void on_credit(Peer& peer, const wire::StreamCredit& header) noexcept {
    PeerState& streams = state_of(peer);
    const auto bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(header.bytes, UINT32_MAX));
    streams.credit = std::min(streams.credit + bytes, credit::window);
    if (streams.credit > 0)
        peer.queues.resume_stalled();
}

} // namespace weft::ucp::stream
