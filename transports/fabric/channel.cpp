#include "transports/fabric/channel.hpp"

#include "transports/fabric/port.hpp"
#include "ucs/log.hpp"
#include "ucs/serial.hpp"

#include <cassert>

namespace weft::fabric {

namespace {

// What a channel takes before it has connected. Any successor has room for as much.
constexpr std::size_t most_early_bytes = 32 * ucs::KiB;
constexpr std::uint32_t most_early_messages = 32;

} // namespace

Channel::Channel(Port& port, std::uint64_t remote_port, const uct::Attributes& attributes) noexcept
    : port_(port), attributes_(attributes), liveness_(port.timeouts()), remote_port_(remote_port),
      serial_(port.next_serial()) {
    capabilities_ = {.connection = this,
                     .transmit_queue = this,
                     .recovery = attributes.recovers ? this : nullptr};
}

Channel::~Channel() {
    ucs::ListHook<Scheduled>::unlink();
    ucs::ListHook<InTable>::unlink();
}

// Connecting.

void Channel::begin_handshake() noexcept {
    if (has_ended() || setup_ != Setup::idle)
        return;
    setup_ = Setup::handshaking;
    try {
        port_.start_upkeep();
        on_handshake_begun();
        port_.schedule(*this);
    } catch (const std::exception& error) {
        end_for(UCS_ERR_UNREACHABLE, error);
    }
}

bool Channel::is_superseded_by(const ConnectRequest& request) const noexcept {
    return remote_id_ != ucs::SlotId::none && request.channel != remote_id_ &&
           request.serial > remote_serial_;
}

void Channel::on_request(const ConnectRequest& request) noexcept {
    if (remote_id_ != ucs::SlotId::none && request.channel != remote_id_)
        return; // It is a late one from an earlier channel.
    remote_id_ = request.channel;
    remote_serial_ = request.serial;
    begin_handshake();
    if (!has_ended())
        on_peer_named(request);
}

void Channel::pair() noexcept {
    assert(setup_ == Setup::handshaking && remote_id_ != ucs::SlotId::none);
    setup_ = Setup::paired;
    liveness_.note_heard();
    note_answered();
    port_.schedule(*this);
}

[[gnu::noinline]] void Channel::open() noexcept {
    assert(is_paired());
    if (is_closing() || !connecting())
        return;
    setup_ = Setup::open;
    note_answered();
    WEFT_LOG(debug, "connected to {} over {}", describe_peer(), attributes_.label());
    port_.schedule(*this);
    port_.note_event();
}

uct::Status Channel::hand_over(uct::Channel& successor) noexcept {
    Buffers frames;
    {
        const PortLock lock(port_.mutex);
        if (!connecting() || &successor == this)
            return uct::busy;
        assert(sent_ == 0);
        frames.splice(backlog_);
        committed_ = 0;
        early_bytes_ = 0;
        unflushed_ = false;
    }
    for (const Buffer& frame : frames)
        if (!successor.take_over(message_in(frame)))
            return UCS_ERR_NO_MEMORY;
    return uct::done;
}

bool Channel::take_over(const uct::Message& message) noexcept {
    Buffer* frame = message.payload.size() <= longest_payload() ? make_frame(message) : nullptr;
    if (frame == nullptr)
        return false;
    const PortLock lock(port_.mutex);
    early_bytes_ += frame->size;
    enqueue(*frame);
    return true;
}

// Sending.

uct::Reservation Channel::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    const PortLock lock(port_.mutex);
    reserved_ = find_room(Frame::size_for(header_size, payload_size));
    if (reserved_ == nullptr)
        return {};
    return {reserved_->data + sizeof(Frame), reserved_->data + Frame::size_for(header_size, 0)};
}

[[gnu::noinline]] void Channel::commit(uct::Kind kind, std::size_t header_size,
                                       std::size_t payload_size) noexcept {
    assert(reserved_ != nullptr);
    const PortLock lock(port_.mutex);
    lay_out(*reserved_, next_frame(kind, header_size), payload_size);
    enqueue(*std::exchange(reserved_, nullptr));
}

[[gnu::noinline]] bool Channel::send(uct::Kind kind, std::uint64_t header,
                                     ucs::Bytes payload) noexcept {
    const PortLock lock(port_.mutex);
    Buffer* frame = find_room(Frame::size_for(sizeof header, payload.size()));
    if (frame == nullptr)
        return false;
    fill(*frame, next_frame(kind, sizeof header), header, payload);
    enqueue(*frame);
    return true;
}

Buffer* Channel::find_room(std::size_t size) noexcept {
    Buffer* room = nullptr;
    if (may_send()) [[likely]] {
        room = make_room(size);
    } else if (connecting() && !is_closing() && committed_ < most_early_messages &&
               early_bytes_ + size <= most_early_bytes) {
        early_bytes_ += size;
        room = Buffer::make(size);
    }
    if (room == nullptr) [[unlikely]] {
        owner_waits_ = true;
        port_.post_deferred();
    }
    return room;
}

void Channel::wait_for_room() noexcept {
    owner_waits_ = true;
    begin_handshake();
    port_.serve_now(*this);
}

void Channel::enqueue(Buffer& frame) noexcept {
    revoke_quota();
    ++committed_;
    note_unflushed();
    backlog_.push_new(frame);
    if (setup_ == Setup::idle) [[unlikely]]
        begin_handshake();
    port_.serve_now(*this);
}

void Channel::grant_quota(std::uint32_t messages) noexcept {
    // Each message of a guarded channel asks for its acknowledgement.
    if (may_send() && unflushed_ && !liveness_.is_guarded())
        quota_ = std::min(messages, Frame::window - (sent_ - peer_delivered_));
}

bool Channel::stamp_and_post(Buffer& frame) noexcept {
    const auto low_bits = static_cast<std::uint16_t>(delivered_);
    std::memcpy(frame.data + offsetof(Frame, delivered), &low_bits, sizeof low_bits);
    if (!post(frame))
        return false;
    note_credit_returned();
    return true;
}

bool Channel::send_backlog() noexcept {
    assert(!connecting());
    bool all_posted = true;
    while (!backlog_.empty() && has_credit() && shutdown_ < Shutdown::goodbye_sent) {
        ++sent_;
        all_posted = stamp_and_post(backlog_.front());
        if (!all_posted) {
            --sent_;
            break;
        }
        if (backlog_.empty())
            note_advance();
    }
    if (!receipt_due_ || has_ended()) [[likely]]
        return all_posted;
    // The room that the backlog waits for may depend on the peer, which may wait for this receipt.
    Buffer* receipt = make_frame({Frame::receipt, {}, {}});
    if (receipt != nullptr && !stamp_and_post(*receipt))
        receipt->release();
    return all_posted && !receipt_due_;
}

void Channel::send_control(uct::Kind kind, ucs::Bytes header) noexcept {
    if (has_ended())
        return;
    Buffer* frame = make_frame({kind, header, {}});
    if (frame == nullptr)
        return end(UCS_ERR_NO_MEMORY, "this process is out of memory");
    next_frame(kind, header.size()).store_in(*frame);
    post_control(*frame);
    port_.schedule(*this);
}

void Channel::schedule_receipt() noexcept {
    receipt_due_ = true;
    port_.schedule(*this);
}

ucs::Time Channel::serve() noexcept {
    if (has_ended() || setup_ == Setup::idle)
        return ucs::never;
    const ucs::Time next = send_due();
    if (!is_closing() && !is_peer_leaving()) [[likely]]
        return next;
    advance_shutdown();
    return has_ended() ? ucs::never : std::min(next, end_at_);
}

// Completion.

std::uint64_t Channel::position() const noexcept {
    return std::uint64_t{copies_begun()} << 32 | committed_;
}

bool Channel::has_sent(std::uint64_t position) noexcept {
    const PortLock lock(port_.mutex);
    return has_arrived(position);
}

bool Channel::has_arrived(std::uint64_t position) noexcept {
    // A position may be very old, so counts are compared by their distances from the latest.
    const auto count = static_cast<std::uint32_t>(position);
    const bool has_messages = committed_ - count >= committed_ - acknowledged_;
    if (has_copied(static_cast<std::uint32_t>(position >> 32)) && has_messages)
        return true;
    owner_waits_ = true;
    if (!has_messages && !connecting())
        request_ack(count);
    port_.serve_now(*this);
    return false;
}

uct::Status Channel::flush(uct::Completion& /*completion*/) noexcept {
    if (!unflushed_)
        return uct::done;
    const PortLock lock(port_.mutex);
    revoke_quota();
    unflushed_ = !has_arrived(position());
    return unflushed_ ? uct::busy : uct::done;
}

[[gnu::noinline]] void Channel::report_unflushed() noexcept {
    unflushed_ = true;
    port_.owner.on_unflushed(*this);
}

void Channel::note_acknowledged(std::uint32_t more_messages) noexcept {
    assert(more_messages <= sent_ - acknowledged_);
    acknowledged_ += more_messages;
    note_advance();
}

void Channel::note_advance() noexcept {
    if (std::exchange(owner_waits_, false))
        port_.note_event();
}

// Recovery.

uct::Recovery::Tail Channel::unacknowledged() noexcept {
    const PortLock lock(port_.mutex);
    return {.messages = committed_ - acknowledged_};
}

bool Channel::is_unanswered() noexcept {
    const PortLock lock(port_.mutex);
    if (has_ended() || setup_ == Setup::idle)
        return false;
    if (!connecting()) {
        request_answer();
        port_.serve_now(*this);
    }
    return std::exchange(owes_answer_, connecting() || expects_answer()) || !is_paired();
}

void Channel::sever() noexcept {
    const PortLock lock(port_.mutex);
    break_off(UCS_ERR_CONNECTION_RESET, "this side has given the connection up");
    is_severed_ = true;
    port_.note_activity();
}

// Receiving.

[[gnu::flatten]] void Channel::arrive(Buffer& buffer) noexcept {
    if (has_ended() && cause_ == Cause::final) [[unlikely]]
        return buffer.release();
    const Frame frame = buffer.size >= sizeof(Frame) ? Frame::in(buffer) : Frame{};
    const std::uint32_t credit = std::max(lead_of(frame.delivered, peer_delivered_), 0);
    if (frame.header_size > uct::max_header || frame.payload_offset() > buffer.size ||
        credit > sent_ - peer_delivered_) [[unlikely]]
        return reject_frame(buffer, "it sent a malformed frame");
    if (credit != 0) {
        peer_delivered_ += credit;
        note_advance();
        if (!backlog_.empty())
            port_.schedule(*this);
    }

    if (!frame.is_message()) [[unlikely]] {
        if (!has_ended() && !take_control(message_in(buffer)))
            return reject_frame(buffer, "it sent a malformed frame");
        buffer.release();
    } else if (arrived_ - delivered_ >= Frame::window || has_peer_finished()) [[unlikely]] {
        return reject_frame(buffer, "it sent more than it had credit for");
    } else {
        ++arrived_;
        buffer.from = this;
        port_.accept(buffer);
    }

    if (has_peer_finished()) [[unlikely]] {
        end_soon();
        close();
    }
}

[[gnu::noinline]] void Channel::reject_frame(Buffer& frame, std::string_view reason) noexcept {
    frame.release();
    cause_ = Cause::final; // The channel may have broken already.
    end(UCS_ERR_IO_ERROR, reason);
}

[[gnu::noinline]] bool Channel::take_control(const uct::Message& frame) noexcept {
    if (frame.kind != Frame::goodbye)
        return frame.kind == Frame::receipt || on_control(frame);
    const std::optional<Goodbye> goodbye = ucs::read_as<Goodbye>(frame.header);
    if (!goodbye || peers_last_message_ || ucs::is_after(arrived_, goodbye->messages))
        return false;
    peers_last_message_ = goodbye->messages;
    return true;
}

void Channel::on_delivered() noexcept {
    assert(!has_delivered_all());
    if (++delivered_ - told_delivered_ >= Frame::window / 2)
        schedule_receipt();
}

// Liveness.

void Channel::guard() noexcept {
    const PortLock lock(port_.mutex);
    revoke_quota();
    liveness_.guard();
}

void Channel::check(ucs::Duration now) noexcept {
    if (setup_ == Setup::idle)
        return;
    on_check(now);
    if (has_ended())
        return;
    liveness_.advance(now);
    if (is_paired() && liveness_.take_probe()) {
        probe();
        port_.schedule(*this);
    }
    liveness_.note_waiting(awaits_answer());
    if (liveness_.is_overdue())
        on_overdue();
    if (!has_ended() && liveness_.take_inquiry())
        inquire();
}

void Channel::on_overdue() noexcept {
    if (!liveness_.is_guarded() && !is_closing()) {
        if (committed_ == acknowledged_ || !liveness_.take_warning())
            return;
        ucs::log::warn_once(
            "a peer has long been silent: it is stopped, gone or out of reach. Its endpoint has no "
            "error handling, so Weft goes on waiting; WEFT_LOG_LEVEL=diag names the peer");
        WEFT_LOG(diag, "{} is silent on {}", describe_peer(), attributes_.label());
    } else if (!is_paired()) {
        break_off(UCS_ERR_UNREACHABLE,
                  "nobody answers there; the worker is gone or stopped, or the two "
                  "ports are not on one fabric");
    } else if (is_closing()) {
        end(UCS_ERR_CONNECTION_RESET);
    } else {
        break_off(UCS_ERR_ENDPOINT_TIMEOUT,
                  "it no longer answers; if it may be stopped for that long, raise ",
                  port_.timeouts().answer_setting);
    }
}

// Ending. Each side's goodbye says how many messages it has sent, and the channel is over once all
// of them have arrived on both sides.

bool Channel::hang_up() noexcept {
    const PortLock lock(port_.mutex);
    close();
    port_.serve_now(*this);
    return true;
}

[[gnu::noinline]] void Channel::close() noexcept {
    if (is_closing())
        return;
    shutdown_ = Shutdown::closing;
    revoke_quota();
    if (remote_id_ == ucs::SlotId::none)
        end(UCS_ERR_CONNECTION_RESET);
    port_.schedule(*this);
}

bool Channel::has_peer_finished() const noexcept {
    return peers_last_message_ == arrived_;
}

[[gnu::noinline]] void Channel::end_soon() noexcept {
    if (is_peer_leaving() || has_ended())
        return;
    end_at_ = port_.now() + goodbye_timeout;
    on_peer_leaving();
    port_.schedule(*this);
}

[[gnu::noinline]] void Channel::advance_shutdown() noexcept {
    if (shutdown_ == Shutdown::closing && is_paired() && (backlog_.empty() || connecting())) {
        shutdown_ = Shutdown::goodbye_sent;
        if (sent_ != acknowledged_)
            request_ack(sent_);
        send_control(Frame::goodbye, ucs::bytes_of(Goodbye{sent_}));
    }
    const bool is_complete = shutdown_ == Shutdown::goodbye_sent && has_peer_finished() &&
                             acknowledged_ == sent_ && is_quiet();
    if (!is_complete && port_.poll_time() < end_at_)
        return;
    if (connecting())
        end(UCS_ERR_UNREACHABLE, "the device can't reach it");
    else
        end(UCS_ERR_CONNECTION_RESET);
}

[[gnu::noinline]] void Channel::break_off(uct::Status status, std::string_view reason,
                                          std::string_view more) noexcept {
    // After either side's goodbye, nobody wants another path.
    if (!is_closing() && !peers_last_message_)
        cause_ = Cause::broken;
    end(status, reason, more);
}

void Channel::end_for(uct::Status status, const std::exception& error) noexcept {
    if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
        end(status, error.what());
    else
        break_off(status, error.what());
}

[[gnu::noinline]] void Channel::end(uct::Status status, std::string_view reason,
                                    std::string_view more) noexcept {
    if (has_ended())
        return;
    shutdown_ = Shutdown::ended;
    revoke_quota();
    // An error after the peer's last message only shows that the peer has left.
    failure_ = has_peer_finished() ? UCS_ERR_CONNECTION_RESET : status;
    try {
        if (!has_peer_finished())
            reason_.assign(reason).append(more);
    } catch (const std::bad_alloc&) {
        // The status will have to do.
    }
    on_end();
    port_.note_end(*this);
}

} // namespace weft::fabric
