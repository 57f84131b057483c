// A channel's messages.

#include "transports/ofi/port.hpp"
#include "ucs/serial.hpp"

namespace weft::ofi {

namespace {

// What a channel takes before it has connected. Any successor has room for as much.
constexpr std::size_t most_early_bytes = 32 * ucs::KiB;
constexpr std::uint32_t most_early_messages = 32;

// So that a peer which is stopped or dead holds few of the port's buffers.
constexpr unsigned most_posted_sends = 32;

constexpr std::size_t longest_on_stack = 256;

constexpr std::size_t frame_size(std::size_t header_size, std::size_t payload_size) noexcept {
    return sizeof(Frame) + ucs::align_up(header_size, Frame::word) + payload_size;
}

/// Leaves the counts to `transmit`, and the header and the payload to the caller.
void lay_out(Buffer& buffer, uct::Kind kind, std::size_t header_size,
             std::size_t payload_size) noexcept {
    const Frame frame{.kind = kind, .header_size = static_cast<std::uint8_t>(header_size)};
    std::memcpy(buffer.data, &frame, sizeof frame);
    for (std::size_t at = sizeof frame + header_size; at < frame.payload_offset(); ++at)
        buffer.data[at] = {};
    buffer.size = frame.payload_offset() + payload_size;
}

Buffer* make_frame(const uct::Message& message) noexcept {
    Buffer* buffer = Buffer::make(frame_size(message.header.size(), message.payload.size()));
    if (buffer != nullptr) {
        std::ranges::copy(message.header, buffer->data + sizeof(Frame));
        std::ranges::copy(message.payload, buffer->data + frame_size(message.header.size(), 0));
        lay_out(*buffer, message.kind, message.header.size(), message.payload.size());
    }
    return buffer;
}

/// How far the low bits of a count are ahead of one that is known.
int lead_of(std::uint16_t low_bits, std::uint32_t known) noexcept {
    return static_cast<std::int16_t>(low_bits - known);
}

} // namespace

// Sending.

uct::Reservation OfiChannel::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    const std::size_t size = frame_size(header_size, payload_size);
    const std::lock_guard lock(port_.mutex);
    reserved_ = nullptr;
    if (may_send()) [[likely]] {
        if (posted_sends_ < most_posted_sends)
            reserved_ = port_.send_buffers.take();
    } else if (connecting_ && !closing_ && !failure_ && messages_ < most_early_messages &&
               early_bytes_ + size <= most_early_bytes) {
        early_bytes_ += size;
        reserved_ = Buffer::make(size);
    }
    if (reserved_ == nullptr) [[unlikely]] {
        blocked_ = true;
        return {};
    }
    return {reserved_->data + sizeof(Frame), reserved_->data + frame_size(header_size, 0)};
}

void OfiChannel::commit(uct::Kind kind, std::size_t header_size,
                        std::size_t payload_size) noexcept {
    lay_out(*reserved_, kind, header_size, payload_size);
    const std::lock_guard lock(port_.mutex);
    enqueue(*reserved_);
}

bool OfiChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    const std::size_t size = frame_size(sizeof header, payload.size());
    if (size <= std::min(port_.fabric.inject_size(), longest_on_stack)) [[likely]] {
        const std::lock_guard lock(port_.mutex);
        if (may_send() && sent_ - acknowledged_ < Frame::most_in_flight) [[likely]] {
            alignas(Frame) std::array<std::byte, longest_on_stack> bytes;
            new (bytes.data()) Frame(next_frame(kind, sizeof header));
            std::memcpy(&bytes[sizeof(Frame)], &header, sizeof header);
            ucs::copy(&bytes[frame_size(sizeof header, 0)], payload.data(), payload.size());
            if (fi_inject(port_.endpoint.get(), bytes.data(), size, *destination_) == 0)
                [[likely]] {
                count_message();
                ++sent_;
                ++messages_sent_;
                note_told();
                port_.note_activity();
                return true;
            }
        }
    }
    return Channel::send(kind, header, payload);
}

Frame OfiChannel::next_frame(uct::Kind kind, std::size_t header_size) const noexcept {
    return {remote_name_,
            static_cast<std::uint16_t>(sent_),
            static_cast<std::uint16_t>(arrived_),
            static_cast<std::uint16_t>(taken_),
            kind,
            static_cast<std::uint8_t>(header_size)};
}

void OfiChannel::note_told() noexcept {
    told_arrived_ = arrived_;
    told_taken_ = taken_;
    must_tell_ = false;
}

void OfiChannel::count_message() noexcept {
    ++messages_;
    after_last_message_ = ++committed_;
    if (!std::exchange(unflushed_, true)) [[unlikely]]
        port_.owner.on_unflushed(*this);
}

void OfiChannel::enqueue(Buffer& message) noexcept {
    count_message();
    backlog_.push_new(message);
    if (!destination_) [[unlikely]]
        dial();
    port_.serve_now(*this);
}

void OfiChannel::tell(Frame::Control kind, ucs::Bytes header) noexcept {
    if (failure_ || (closing_ && kind != Frame::goodbye))
        return;
    Buffer* frame = make_frame({kind, header, {}});
    if (frame == nullptr)
        return end(UCS_ERR_NO_MEMORY, "this process is out of memory");
    ++committed_;
    backlog_.push_new(*frame);
    port_.schedule(*this);
}

bool OfiChannel::serve() noexcept {
    if (failure_ || !destination_)
        return false;
    if (owes_recalled_ && !copies_.reads_before(copies_.recalls)) [[unlikely]] {
        owes_recalled_ = false;
        tell(Frame::recalled, ucs::bytes_of(copies_.recalls));
    }
    if (!retry_.is_due())
        return true;
    if ((must_call_ && !send_call()) || (!connecting_ && !send_backlog())) [[unlikely]] {
        retry_.note_refusal();
        return !failure_;
    }
    retry_.note_success();
    if (peer_has_left_ && acknowledged_ == committed_) [[unlikely]]
        end(UCS_ERR_CONNECTION_RESET);
    return owes_recalled_;
}

bool OfiChannel::send_backlog() noexcept {
    for (; !backlog_.empty() && sent_ - acknowledged_ < Frame::most_in_flight; ++sent_) {
        const bool is_message = backlog_.front().frame().is_message();
        if (is_message && messages_sent_ - peer_taken_ >= Frame::window)
            break;
        if (!transmit(backlog_.front()))
            return false;
        messages_sent_ += is_message ? 1 : 0;
        if (backlog_.empty())
            note_advance();
    }
    if (must_probe_) {
        if (!send_unnumbered(Frame::probe))
            return false;
        must_probe_ = false;
        probed_for_ = sent_;
    }
    return !must_tell_ || send_unnumbered(Frame::receipt);
}

bool OfiChannel::send_unnumbered(Frame::Control kind, ucs::Bytes payload) noexcept {
    Buffer* frame = make_frame({kind, {}, payload});
    if (frame == nullptr || transmit(*frame))
        return frame != nullptr;
    frame->release();
    return false;
}

/// Takes the frame, or leaves it to be tried again.
bool OfiChannel::transmit(Buffer& frame) noexcept {
    const Frame draft = frame.frame();
    Frame head = next_frame(draft.kind, draft.header_size);
    if (draft.kind == Frame::call)
        head.to = ChannelName::none;
    std::memcpy(frame.data, &head, sizeof head);
    const bool injects = frame.size <= port_.fabric.inject_size();
    const ssize_t result =
        injects ? fi_inject(port_.endpoint.get(), frame.data, frame.size, *destination_)
                : port_.post_send(frame, *destination_, id);
    if (result != 0) [[unlikely]] {
        if (result != -FI_EAGAIN)
            end_soon(UCS_ERR_CONNECTION_RESET);
        return false;
    }
    if (injects)
        frame.release();
    else
        ++posted_sends_;
    if (draft.kind != Frame::call)
        note_told();
    return true;
}

void OfiChannel::on_send_end(int error) noexcept {
    --posted_sends_;
    note_advance();
    if (error != 0) [[unlikely]]
        end_soon(UCS_ERR_CONNECTION_RESET);
}

// Completion.

std::uint64_t OfiChannel::position() const noexcept {
    return std::uint64_t{copies_.begun()} << 32 | after_last_message_;
}

bool OfiChannel::has_sent(std::uint64_t position) noexcept {
    const std::lock_guard lock(port_.mutex);
    return has_arrived(position);
}

bool OfiChannel::has_arrived(std::uint64_t position) noexcept {
    // By their distances from the last, since a position may be very old.
    const std::uint32_t later = committed_ - static_cast<std::uint32_t>(position);
    const bool messages = later >= committed_ - acknowledged_;
    if (port_.copier.has_copied(copies_, static_cast<std::uint32_t>(position >> 32)) && messages)
        return true;
    blocked_ = true;
    if (!messages && later < committed_ - probed_for_ && sent_ != probed_for_) {
        must_probe_ = true;
        port_.serve_now(*this);
    }
    return false;
}

uct::Status OfiChannel::flush(uct::Completion& /*completion*/) noexcept {
    unflushed_ = unflushed_ && !has_sent(position());
    return unflushed_ ? uct::busy : uct::done;
}

void OfiChannel::note_advance() noexcept {
    if (std::exchange(blocked_, false))
        port_.note_news();
}

uct::Status OfiChannel::hand_over(uct::Channel& successor) noexcept {
    Buffers frames;
    {
        const std::lock_guard lock(port_.mutex);
        if (!connecting_ || &successor == this)
            return uct::busy;
        for (Buffer* next = backlog_.first(); next != nullptr;)
            if (Buffer& frame = *std::exchange(next, backlog_.after(*next));
                frame.frame().is_message())
                frames.push_back(frame);
        committed_ -= std::exchange(messages_, 0);
        after_last_message_ = 0;
        early_bytes_ = 0;
        unflushed_ = false;
    }
    // A sibling takes them past its limits, and even if it has failed: then it hands them on.
    if (auto* sibling = dynamic_cast<OfiChannel*>(&successor)) {
        const std::lock_guard lock(sibling->port_.mutex);
        while (Buffer* frame = frames.first()) {
            frame->unlink();
            sibling->early_bytes_ += frame->size;
            sibling->enqueue(*frame);
        }
    }
    for (const Buffer& frame : frames)
        if (!successor.take_over(frame.message()))
            return UCS_ERR_NO_MEMORY;
    return uct::done;
}

// Receiving.

void OfiChannel::on_frame(Buffer& buffer) noexcept {
    const Frame frame = buffer.frame();
    const int lead = lead_of(frame.sequence, arrived_);
    if (frame.header_size > uct::max_header || frame.payload_offset() > buffer.size ||
        !take_counts(frame) || (frame.is_numbered() && lead < 0) ||
        lead > static_cast<int>(Frame::most_in_flight)) [[unlikely]] {
        buffer.release();
        return end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
    }
    heard_ = true;
    if (!frame.is_numbered()) [[unlikely]] {
        buffer.release();
        if (frame.kind == Frame::probe)
            receipt_wanted_at_ = arrived_ + std::max(lead, 0);
        else if (frame.kind == Frame::reset)
            end_soon(UCS_ERR_CONNECTION_RESET);
    } else if (lead != 0) [[unlikely]] {
        hold_back(buffer, frame.sequence);
    } else {
        take_in_order(buffer);
        while (!held_back_.empty() && lead_of(held_back_.front().frame().sequence, arrived_) == 0) {
            Buffer& next = held_back_.front();
            next.unlink();
            take_in_order(next);
        }
    }
    if ((receipt_wanted_at_ && !ucs::is_after(*receipt_wanted_at_, arrived_)) ||
        arrived_ - told_arrived_ >= Frame::most_in_flight / 2) [[unlikely]] {
        receipt_wanted_at_.reset();
        must_tell_ = true;
        port_.schedule(*this);
    }
}

/// False if they say more than has been sent.
bool OfiChannel::take_counts(const Frame& frame) noexcept {
    const std::uint32_t arrived = std::max(lead_of(frame.arrived, acknowledged_), 0);
    const std::uint32_t taken = std::max(lead_of(frame.taken, peer_taken_), 0);
    if (arrived > sent_ - acknowledged_ || taken > messages_sent_ - peer_taken_) [[unlikely]]
        return false;
    if (arrived + taken == 0)
        return true;
    acknowledged_ += arrived;
    peer_taken_ += taken;
    if (ucs::is_after(acknowledged_, probed_for_))
        probed_for_ = acknowledged_;
    note_advance();
    if (!backlog_.empty() || peer_has_left_) [[unlikely]]
        port_.schedule(*this);
    return true;
}

[[gnu::noinline]] void OfiChannel::hold_back(Buffer& buffer, std::uint16_t sequence) noexcept {
    Buffers earlier;
    while (!held_back_.empty() && lead_of(sequence, held_back_.front().frame().sequence) > 0)
        earlier.push_back(held_back_.front());
    const bool is_repeat = !held_back_.empty() && held_back_.front().frame().sequence == sequence;
    earlier.push_new(buffer);
    earlier.splice(held_back_);
    held_back_.splice(earlier);
    if (is_repeat)
        end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
}

void OfiChannel::take_in_order(Buffer& buffer) noexcept {
    ++arrived_;
    if (failure_ || peer_has_left_) [[unlikely]] {
        buffer.release();
    } else if (!buffer.frame().is_message()) [[unlikely]] {
        on_control(buffer.message());
        buffer.release();
    } else if (received_ - taken_ >= Frame::window) [[unlikely]] {
        buffer.release();
        end(UCS_ERR_IO_ERROR, "it sent more than it had credit for");
    } else {
        ++received_;
        buffer.from = this;
        port_.accept(buffer);
    }
}

[[gnu::noinline]] void OfiChannel::on_control(const uct::Message& message) noexcept {
    if (message.kind == Frame::goodbye)
        on_goodbye();
    else if (!on_copy_control(message))
        end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
}

void OfiChannel::acknowledge() noexcept {
    if (arrived_ != told_arrived_) {
        must_tell_ = true;
        port_.schedule(*this);
    }
}

void OfiChannel::on_taken() noexcept {
    if (++taken_ - told_taken_ >= Frame::window / 2) {
        must_tell_ = true;
        port_.schedule(*this);
    }
}

} // namespace weft::ofi
