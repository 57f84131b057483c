#include "transports/fabric/lossless_channel.hpp"

#include "transports/fabric/port.hpp"
#include "ucs/serial.hpp"

#include <cassert>

namespace weft::fabric {

namespace {

std::uint16_t number_of(const Buffer& frame) noexcept {
    return Sequence::of(Frame::in(frame)).number;
}

} // namespace

// No request is lost, so the peer will have this side's before long.
void LosslessChannel::on_peer_named(const ConnectRequest& /*request*/) noexcept {
    if (is_paired())
        return;
    pair();
    open();
}

// Sending.

ucs::Time LosslessChannel::send_due() noexcept {
    if (!backoff_.is_due([&] { return port_.poll_time(); })) [[unlikely]]
        return backoff_.next_try();
    if (request_due_) [[unlikely]]
        request_due_ = !transmit_request(make_request(0));
    if (request_due_ || (!connecting() && !send_frames())) [[unlikely]] {
        backoff_.note_refusal(port_.poll_time());
        return backoff_.next_try();
    }
    backoff_.note_success();
    return ucs::never;
}

bool LosslessChannel::send_frames() noexcept {
    while (unsent_control_ != nullptr && has_room_in_flight()) {
        set_note(*unsent_control_, next_note());
        if (!transmit_copy(unsent_control_->bytes()))
            return false;
        unsent_control_->number = next_number_++;
        told_arrived_ = arrived_in_order_;
        unsent_control_ = controls_.after(*unsent_control_);
    }
    // Probes and receipts need no number, so they go even while messages wait for one.
    const bool all_posted = send_backlog();
    if (probe_due_ && send_unnumbered(Frame::probe)) {
        probe_due_ = false;
        probed_messages_ = sent();
    }
    return all_posted && !probe_due_;
}

bool LosslessChannel::post(Buffer& frame) noexcept {
    const bool is_message = Frame::in(frame).is_message();
    if (is_message && !may_number()) [[unlikely]]
        return false;
    set_note(frame, next_note());
    const bool is_from_pool = frame.pool != nullptr;
    if (!(is_from_pool ? transmit(frame) : transmit_copy(frame.bytes())))
        return false;
    if (!is_from_pool)
        frame.release();
    next_number_ += is_message ? 1 : 0;
    told_arrived_ = arrived_in_order_;
    return true;
}

void LosslessChannel::post_control(Buffer& frame) noexcept {
    assert(Sequence::numbers(Frame::in(frame)));
    if (is_closing() && Frame::in(frame).kind != Frame::goodbye)
        return frame.release();
    ++control_count_;
    controls_.push_new(frame);
    if (unsent_control_ == nullptr)
        unsent_control_ = &frame;
}

bool LosslessChannel::send_unnumbered(Frame::Control kind) noexcept {
    if (!transmit_copy(ucs::bytes_of(next_numbered_frame(kind, 0))))
        return false;
    told_arrived_ = arrived_in_order_;
    return true;
}

void LosslessChannel::request_ack(std::uint32_t count) noexcept {
    if (ucs::is_after(count, probed_messages_) && sent() != probed_messages_)
        probe_due_ = true;
}

// Receiving.

void LosslessChannel::on_frame(Buffer& buffer) noexcept {
    const Frame frame = buffer.size >= sizeof(Frame) ? Frame::in(buffer) : Frame{};
    const Sequence sequence = Sequence::of(frame);
    const int lead = lead_of(sequence.number, arrived_in_order_);
    if (buffer.size < sizeof frame || !take_acknowledgement(sequence.arrived) ||
        (Sequence::numbers(frame) && lead < 0) || lead > static_cast<int>(most_in_flight))
        [[unlikely]] {
        buffer.release();
        return end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
    }
    heard_ = true;
    if (!Sequence::numbers(frame)) [[unlikely]] {
        if (frame.kind == Frame::probe)
            receipt_wanted_at_ = arrived_in_order_ + std::max(lead, 0);
        arrive(buffer);
    } else if (lead != 0) [[unlikely]] {
        hold_back(buffer, sequence.number);
    } else {
        take_in_order(buffer);
        while (!held_back_.empty() &&
               lead_of(number_of(held_back_.front()), arrived_in_order_) == 0)
            take_in_order(held_back_.front());
    }
    if ((receipt_wanted_at_ && !ucs::is_after(*receipt_wanted_at_, arrived_in_order_)) ||
        arrived_in_order_ - told_arrived_ >= most_in_flight / 2) [[unlikely]] {
        receipt_wanted_at_.reset();
        schedule_receipt();
    }
}

/// False if the peer acknowledges more than has been sent.
bool LosslessChannel::take_acknowledgement(std::uint16_t arrived) noexcept {
    const std::uint32_t frames = std::max(lead_of(arrived, acknowledged_frames_), 0);
    if (frames == 0)
        return true;
    if (frames > next_number_ - acknowledged_frames_) [[unlikely]]
        return false;
    acknowledged_frames_ += frames;
    std::uint32_t messages = frames;
    for (Buffer* next = controls_.first();
         next != unsent_control_ && ucs::is_after(acknowledged_frames_, next->number); --messages)
        std::exchange(next, controls_.after(*next))->release();
    note_acknowledged(messages);
    if (ucs::is_after(acknowledged(), probed_messages_))
        probed_messages_ = acknowledged();
    if (unsent_control_ != nullptr || is_closing()) [[unlikely]]
        port_.schedule(*this);
    return true;
}

[[gnu::noinline]] void LosslessChannel::hold_back(Buffer& buffer, std::uint16_t number) noexcept {
    ucs::List<Buffer> earlier;
    while (!held_back_.empty() && lead_of(number, number_of(held_back_.front())) > 0)
        earlier.push_back(held_back_.front());
    const bool is_repeat = !held_back_.empty() && number_of(held_back_.front()) == number;
    earlier.push_new(buffer);
    earlier.splice(held_back_);
    held_back_.splice(earlier);
    if (is_repeat)
        end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
}

void LosslessChannel::take_in_order(Buffer& buffer) noexcept {
    buffer.unlink();
    ++arrived_in_order_;
    if (Frame::in(buffer).kind == Frame::goodbye) [[unlikely]]
        receipt_wanted_at_ = arrived_in_order_;
    arrive(buffer);
}

bool LosslessChannel::on_control(const uct::Message& frame) noexcept {
    if (frame.kind == Frame::reset)
        end_soon();
    return frame.kind == Frame::reset || frame.kind == Frame::probe;
}

// Liveness.

// A provider can lose a frame along with a connection, and then connect again. The peer is heard
// after that, but acknowledges nothing more. So it counts as heard only if it keeps up.
void LosslessChannel::on_check(ucs::Duration now) noexcept {
    const bool heard = std::exchange(heard_, false);
    const bool has_advanced =
        std::exchange(acknowledged_at_check_, acknowledged_frames_) != acknowledged_frames_;
    const bool has_caught_up = !ucs::is_after(committed_when_well_, acknowledged_frames_);
    if (heard)
        stalled_for_ += std::min(now - std::exchange(heard_at_, now), liveness_.keepalive());
    if ((heard && has_caught_up) || has_advanced) {
        liveness_.note_heard();
        committed_when_well_ = committed() + control_count_;
        stalled_for_ = {};
    } else if (stalled_for_ >= liveness_.keepalive() + liveness_.limit()) {
        end(UCS_ERR_ENDPOINT_TIMEOUT, "it runs, but the provider has lost a message to it");
    }
}

bool LosslessChannel::awaits_answer() const noexcept {
    return !is_paired() || liveness_.has_unanswered_probe();
}

// Ending.

bool LosslessChannel::is_quiet() const noexcept {
    return controls_.empty() && told_arrived_ == arrived_in_order_;
}

// A peer that is exiting too waits for this receipt.
bool LosslessChannel::settle_before_exit() noexcept {
    if (told_arrived_ != arrived_in_order_) {
        schedule_receipt();
        port_.serve_now(*this);
    }
    return true;
}

void LosslessChannel::on_end() noexcept {
    if (!connecting() && !is_peer_leaving())
        send_unnumbered(Frame::reset);
}

} // namespace weft::fabric
