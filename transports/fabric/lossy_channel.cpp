#include "transports/fabric/lossy_channel.hpp"

#include "transports/fabric/port.hpp"

namespace weft::fabric {

namespace {

constexpr ucs::Duration first_request_delay = std::chrono::milliseconds(10);

// How often a channel looks whether its route has been resolved.
constexpr ucs::Duration shortest_route_poll = std::chrono::microseconds(100);
constexpr ucs::Duration longest_route_poll = std::chrono::milliseconds(20);

// The device's queues are shared, so room may appear without any completion for this channel.
constexpr ucs::Duration retry_delay = std::chrono::microseconds(100);

constexpr int least_goodbye_attempts = 10;

} // namespace

// The handshake. Each side repeats its request until it knows that the other has its id.

[[gnu::noinline]] ucs::Time LossyChannel::repeat_request(ucs::Time now) noexcept {
    handshake_begun_at_ = std::min(handshake_begun_at_, now);
    try {
        has_route_ = has_route_ || resolve_route();
    } catch (const std::exception& error) {
        end_for(UCS_ERR_UNREACHABLE, error);
        return ucs::never;
    }
    if (!has_route_)
        return now +
               std::clamp((now - handshake_begun_at_) / 4, shortest_route_poll, longest_route_poll);
    // Once the peer is overdue, only `inquire` repeats the request.
    if (now >= next_request_ && !liveness_.is_overdue()) {
        transmit_request(make_request(ConnectRequest::wants_reply));
        next_request_ =
            now + std::clamp(now - handshake_begun_at_, first_request_delay, Link::longest_timeout);
    }
    return next_request_ > now ? next_request_ : ucs::never;
}

void LossyChannel::on_peer_named(const ConnectRequest& request) noexcept {
    // The first request of this side's, which has yet to go, will serve as the reply.
    if (!has_route_)
        return;
    if (request.heard == id() && !is_paired())
        finish_handshake();
    if ((request.flags & ConnectRequest::wants_reply) != 0 && !has_ended())
        transmit_request(make_request(is_paired() ? 0 : ConnectRequest::wants_reply));
}

[[gnu::noinline]] void LossyChannel::finish_handshake() noexcept {
    pair();
    on_paired();
}

void LossyChannel::on_reject(const ConnectRequest& reject) noexcept {
    if (reject.channel == ucs::SlotId::none) {
        if (!is_paired())
            break_off(UCS_ERR_UNREACHABLE,
                      "the peer has all the RC peers that WEFT_RC_MAX_PEERS and `ulimit -l` allow");
    } else if (reject.channel == remote_id() && connecting()) {
        break_off(UCS_ERR_UNREACHABLE, "the peer has given the connection up; see its messages");
    } else if (reject.channel == remote_id()) {
        break_off(UCS_ERR_CONNECTION_RESET);
    }
}

// Frames.

bool LossyChannel::post(Buffer& frame) noexcept {
    const bool is_message = Frame::in(frame).is_message();
    if (!link_.push(frame, is_message))
        return false;
    // A guarded sender is about to wait for the acknowledgement. Asking now saves a datagram.
    if (is_message && liveness_.is_guarded())
        link_.request_ack();
    return true;
}

// A control frame fits any datagram, so the link takes it without allocating.
void LossyChannel::post_control(Buffer& frame) noexcept {
    link_.push(frame, false);
    link_.request_ack();
}

ucs::Time LossyChannel::send_due() noexcept {
    if (!is_paired()) [[unlikely]]
        return repeat_request(port_.poll_time());
    bool all_posted = connecting() || send_backlog();
    all_posted = has_ended() || (post_requests() && all_posted);
    if (has_ended() || (all_posted && link_.is_quiet()))
        return ucs::never;
    const ucs::Time now = port_.poll_time();
    const ucs::Time next = link_.serve(now);
    if (const std::uint64_t repeats = link_.take_repeats())
        note_repeats(repeats);
    return all_posted ? next : std::min(next, now + retry_delay);
}

void LossyChannel::on_datagram(const LinkHeader& header, Buffer& body) noexcept {
    // A datagram with this channel's id shows that the peer has had the request.
    if (!is_paired() && has_route_ && remote_id() != ucs::SlotId::none) [[unlikely]]
        finish_handshake();
    if (!is_paired() || has_ended()) [[unlikely]]
        return body.release();
    liveness_.note_heard();
    const bool was_settled = link_.is_settled();
    const std::uint32_t acknowledged_before = link_.acknowledged();
    if (!link_.receive(header, body, port_.poll_time()))
        return end(UCS_ERR_IO_ERROR, "it sent a message that can't be put together");
    if (!was_settled)
        note_acknowledged(link_.acknowledged() - acknowledged_before);
    // Usually there is nothing to send, and only the link's next deadline has changed.
    if (const ucs::Time next = link_.next_time(); next > port_.poll_time() && !is_closing())
        port_.schedule_at(*this, next);
    else
        port_.schedule(*this);
}

// Liveness.

bool LossyChannel::awaits_answer() const noexcept {
    return is_paired() ? link_.awaits_answer() : has_route_;
}

// A port drops the datagrams of a channel that it has given up, but rejects its requests.
void LossyChannel::inquire() noexcept {
    transmit_request(make_request(ConnectRequest::wants_reply));
}

void LossyChannel::hurry_goodbye(ucs::Time now) noexcept {
    link_.limit_timeouts(goodbye_timeout / least_goodbye_attempts, now);
    port_.schedule(*this);
}

} // namespace weft::fabric
