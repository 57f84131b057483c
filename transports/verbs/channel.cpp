// A channel's messages. Its beginning and its end are in channel_life.cpp.

#include "transports/verbs/port.hpp"

namespace weft::verbs {

namespace {

// What a channel takes before it has connected. Any successor has room for as much.
constexpr std::size_t most_early_bytes = 32 * ucs::KiB;
constexpr std::uint32_t most_early_messages = 32;

// When the port has no room just now, and no completion of this channel's need tell of any.
constexpr ucs::Duration retry_delay = std::chrono::microseconds(100);

std::size_t frame_size(std::size_t header_size, std::size_t payload_size) noexcept {
    return sizeof(Frame) + ucs::align_up(header_size, Frame::word) + payload_size;
}

Frame frame_for(uct::Kind kind, std::size_t header_size) noexcept {
    return {.kind = kind, .header_size = static_cast<std::uint8_t>(header_size)};
}

Parcel* make_control_frame(uct::Kind kind, ucs::Bytes header) noexcept {
    Parcel* parcel = Parcel::make(frame_size(header.size(), 0));
    if (parcel != nullptr) {
        std::ranges::copy(header, parcel->data + sizeof(Frame));
        lay_out(*parcel, frame_for(kind, header.size()), 0);
    }
    return parcel;
}

} // namespace

void lay_out(Parcel& parcel, const Frame& frame, std::size_t payload_size) noexcept {
    std::memcpy(parcel.data, &frame, sizeof frame);
    for (std::size_t at = sizeof frame + frame.header_size; at < frame.payload_offset(); ++at)
        parcel.data[at] = {};
    parcel.size = static_cast<std::uint32_t>(frame.payload_offset() + payload_size);
}

uct::Message message_in(const Parcel& parcel) noexcept {
    const Frame frame = *ucs::read_as<Frame>(parcel.bytes().first(sizeof(Frame)));
    return {frame.kind, parcel.bytes().subspan(sizeof frame, frame.header_size),
            parcel.bytes().subspan(frame.payload_offset())};
}

// Sending.

uct::Reservation VerbsChannel::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    const std::lock_guard lock(port_.mutex);
    reserved_ = find_room(frame_size(header_size, payload_size));
    if (reserved_ == nullptr)
        return {};
    return {reserved_->data + sizeof(Frame), reserved_->data + frame_size(header_size, 0)};
}

[[gnu::noinline]] void VerbsChannel::commit(uct::Kind kind, std::size_t header_size,
                                            std::size_t payload_size) noexcept {
    lay_out(*reserved_, frame_for(kind, header_size), payload_size);
    const std::lock_guard lock(port_.mutex);
    holding_ = std::exchange(more_follows_, false);
    enqueue(*std::exchange(reserved_, nullptr));
    holding_ = false;
}

[[gnu::noinline]] bool VerbsChannel::send(uct::Kind kind, std::uint64_t header,
                                          ucs::Bytes payload) noexcept {
    const std::lock_guard lock(port_.mutex);
    Parcel* frame = find_room(frame_size(sizeof header, payload.size()));
    if (frame == nullptr)
        return false;
    std::memcpy(frame->data + sizeof(Frame), &header, sizeof header);
    ucs::copy(frame->data + sizeof(Frame) + sizeof header, payload.data(), payload.size());
    lay_out(*frame, frame_for(kind, sizeof header), payload.size());
    enqueue(*frame);
    return true;
}

Parcel* VerbsChannel::find_room(std::size_t size) noexcept {
    Parcel* room = nullptr;
    if (may_send()) [[likely]] {
        room = make_room(size);
    } else if (connecting_ && !closing_ && !failure_ && committed_ < most_early_messages &&
               early_bytes_ + size <= most_early_bytes) {
        early_bytes_ += size;
        room = Parcel::make(size);
    }
    if (room == nullptr) [[unlikely]] {
        note_blocked();
        port_.post_held();
    }
    return room;
}

void VerbsChannel::enqueue(Parcel& frame) noexcept {
    ++committed_;
    note_unflushed();
    backlog_.push_new(frame);
    if (!dialled_) [[unlikely]]
        dial();
    port_.serve_now(*this);
}

Frame VerbsChannel::count_as_sent(uct::Kind kind, std::size_t header_size) noexcept {
    ++committed_;
    ++sent_;
    told_taken_ = taken_;
    must_tell_ = false;
    note_unflushed();
    return {taken_, withdrawals_, kind, static_cast<std::uint8_t>(header_size)};
}

void VerbsChannel::note_unflushed() noexcept {
    if (!std::exchange(unflushed_, true)) [[unlikely]]
        port_.owner.on_unflushed(*this);
}

void VerbsChannel::stamp(Parcel& frame) noexcept {
    std::memcpy(frame.data + offsetof(Frame, taken), &taken_, sizeof taken_);
    std::memcpy(frame.data + offsetof(Frame, withdrawals), &withdrawals_, sizeof withdrawals_);
}

bool VerbsChannel::send_backlog() noexcept {
    const auto send_frame = [&](Parcel& frame, bool counted) {
        stamp(frame);
        if (!carry(frame, counted))
            return false;
        told_taken_ = taken_;
        must_tell_ = false;
        return true;
    };
    for (; !failure_ && !backlog_.empty() && sent_ - peer_taken_ < Frame::window; ++sent_)
        if (!send_frame(backlog_.front(), true))
            return false;
    if (!must_tell_ || said_goodbye_ || failure_)
        return true;
    Parcel* frame = make_control_frame(Frame::credit, {});
    if (frame != nullptr && !send_frame(*frame, false))
        frame->release();
    return !must_tell_;
}

void VerbsChannel::tell_over_link(uct::Kind kind, ucs::Bytes header) noexcept {
    Parcel* frame = make_control_frame(kind, header);
    if (frame == nullptr)
        return end(UCS_ERR_NO_MEMORY, "this process is out of memory");
    stamp(*frame);
    link_.push(*frame, false);
    link_.hasten();
    port_.schedule(*this);
}

bool VerbsChannel::transmit(const LinkHeader& header, ucs::Bytes body) noexcept {
    return port_.datagrams.send(destination_, {remote_id_, header}, body);
}

[[gnu::noinline]] ucs::Time VerbsChannel::serve() noexcept {
    if (failure_ || !dialled_)
        return ucs::never;
    if (!known_) [[unlikely]]
        return keep_calling(port_.poll_time());
    bool all_done = connecting_ || send_backlog();
    if (closing_) [[unlikely]]
        say_goodbye();
    all_done = failure_ || (carry_on() && all_done);
    if (failure_ || (all_done && link_.is_quiet() && !closing_))
        return ucs::never;
    const ucs::Time now = port_.poll_time();
    return std::min(serve_link(now), all_done ? ucs::never : now + retry_delay);
}

// Completion.

std::uint64_t VerbsChannel::position() const noexcept {
    return std::uint64_t{copies_begun()} << 32 | committed_;
}

bool VerbsChannel::has_sent(std::uint64_t position) noexcept {
    const std::lock_guard lock(port_.mutex);
    return has_arrived(position);
}

bool VerbsChannel::has_arrived(std::uint64_t position) noexcept {
    // By their distances from the last, since a position may be very old.
    const bool messages =
        committed_ - static_cast<std::uint32_t>(position) >= committed_ - acknowledged();
    if (has_copied(static_cast<std::uint32_t>(position >> 32)) && messages)
        return true;
    note_blocked();
    if (!messages && !connecting_)
        hasten();
    port_.serve_now(*this);
    return false;
}

uct::Status VerbsChannel::flush(uct::Completion& /*completion*/) noexcept {
    unflushed_ = unflushed_ && !has_sent(position());
    return unflushed_ ? uct::busy : uct::done;
}

void VerbsChannel::note_advance() noexcept {
    if (std::exchange(blocked_, false))
        port_.note_news();
}

uct::Status VerbsChannel::hand_over(uct::Channel& successor) noexcept {
    Parcels frames;
    {
        const std::lock_guard lock(port_.mutex);
        if (!connecting_ || &successor == this)
            return uct::busy;
        frames.splice(backlog_);
        committed_ = 0;
        early_bytes_ = 0;
        unflushed_ = false;
    }
    if (auto* sibling = dynamic_cast<VerbsChannel*>(&successor)) {
        sibling->adopt(frames);
        return uct::done;
    }
    for (const Parcel& frame : frames)
        if (!successor.take_over(message_in(frame)))
            return UCS_ERR_NO_MEMORY;
    return uct::done;
}

// Past its limits, and even if it has failed: then it hands them on in turn.
void VerbsChannel::adopt(Parcels& frames) noexcept {
    const std::lock_guard lock(port_.mutex);
    while (Parcel* frame = frames.first()) {
        frame->unlink();
        early_bytes_ += frame->size;
        enqueue(*frame);
    }
}

// Receiving.

void VerbsChannel::on_datagram(const LinkHeader& header, Parcel& body) noexcept {
    if (!known_ && remote_id_ != ucs::SlotId::none)
        become_known();
    if (!known_ || failure_)
        return body.release();
    heard_ = true;
    const bool was_settled = link_.is_settled();
    if (!link_.receive(header, body, port_.poll_time()))
        return end(UCS_ERR_IO_ERROR, "it sent a message that can't be put together");
    if (!was_settled)
        note_advance();
    // Mostly there is nothing to send, and only the link's next time changes.
    if (const ucs::Time next = link_.next_time(); next > port_.poll_time() && !closing_)
        port_.file(*this, next);
    else
        port_.schedule(*this);
}

[[gnu::flatten]] void VerbsChannel::arrive(Parcel& parcel) noexcept {
    const std::optional<Frame> frame = ucs::read_as<Frame>(
        parcel.bytes().first(std::min<std::size_t>(parcel.size, sizeof(Frame))));
    const bool is_message = frame && frame->kind < uct::first_transport_kind;
    if (!frame || frame->header_size > uct::max_header || frame->payload_offset() > parcel.size ||
        ucs::is_after(frame->taken, sent_) || (is_message && arrived_ - taken_ >= Frame::window))
        [[unlikely]]
        end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
    if (failure_) [[unlikely]]
        return parcel.release();

    if (ucs::is_after(frame->withdrawals, peer_withdrawals_)) [[unlikely]]
        peer_withdrawals_ = frame->withdrawals;
    if (ucs::is_after(frame->taken, peer_taken_)) {
        peer_taken_ = frame->taken;
        note_advance();
        if (!backlog_.empty())
            port_.schedule(*this);
    }
    if (is_message) [[likely]] {
        ++arrived_;
        parcel.from = this;
        port_.accept(parcel);
    } else {
        on_control(frame->kind, message_in(parcel).header);
        parcel.release();
    }
    if (last_message_) [[unlikely]]
        notice_goodbye();
}

[[gnu::noinline]] void VerbsChannel::on_control(uct::Kind kind, ucs::Bytes header) noexcept {
    if (const auto goodbye = ucs::read_as<Goodbye>(header); goodbye && kind == Frame::goodbye)
        last_message_ = goodbye->messages;
    else if (const auto terms = ucs::read_as<Terms>(header); terms && kind == Frame::terms)
        on_terms(*terms);
    else if (kind != Frame::credit)
        end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
}

void VerbsChannel::on_taken() noexcept {
    if (++taken_ - told_taken_ >= Frame::window / 2) {
        must_tell_ = true;
        port_.schedule(*this);
    }
}

} // namespace weft::verbs
