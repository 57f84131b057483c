#include "transports/verbs/rc_channel.hpp"

#include "ucs/log.hpp"

namespace weft::verbs {

RcChannel::RcChannel(RcResources& resources, const PortAddress& remote)
    : VerbsChannel(resources.port, remote), resources_(resources) {
    attributes_.max_payload = rc_payload(port().device, port().device.path_mtu(remote));
    attributes_.least_fragment = attributes_.max_payload;
}

RcChannel::~RcChannel() {
    for (const Purpose purpose : {Purpose::messages, Purpose::copies, Purpose::answers})
        drop(purpose);
    port_.start_upkeep(); // That destroys the queue pair for messages.
}

// Queue pairs.

void RcChannel::on_paired() noexcept {
    try {
        answers_ = &resources_.open(*this, Purpose::answers);
    } catch (const std::exception& error) {
        return end_for(UCS_ERR_UNREACHABLE, error);
    }
    negotiate(Purpose::messages, nullptr);
}

/// Makes this side's queue pair if there is none, connects it to one that is offered, and says so.
void RcChannel::negotiate(Purpose purpose, const QueuePairInfo* offer) noexcept {
    Connection*& connection = connection_for(purpose);
    std::uint8_t steps = 0;
    try {
        if (connection == nullptr) {
            connection = &resources_.open(*this, purpose);
            if (purpose == Purpose::messages)
                inline_below_ = InlineSend::payload_limit(*connection);
            steps |= QueuePairInfo::offer;
        }
        if (offer != nullptr && !connection->is_connected()) {
            connection->connect(remote(), *offer);
            steps |=
                QueuePairInfo::ready | (purpose == Purpose::answers ? QueuePairInfo::offer : 0);
        }
    } catch (const std::exception& error) {
        return end_for(connecting() ? UCS_ERR_UNREACHABLE : UCS_ERR_IO_ERROR, error);
    }
    if (steps != 0)
        send_info(purpose, steps);
}

bool RcChannel::open_copies() noexcept {
    if (copies_ != nullptr || has_ended())
        return true;
    try {
        copies_ = &resources_.open(*this, Purpose::copies);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} is reached by messages alone: {}", describe_peer(), error.what());
        return false;
    }
    send_info(Purpose::copies, QueuePairInfo::offer);
    return true;
}

void RcChannel::send_info(Purpose purpose, std::uint8_t steps) noexcept {
    QueuePairInfo info = connection_for(purpose)->info();
    info.generation = purpose == Purpose::copies ? copies_generation_ : answers_generation_;
    info.purpose = purpose;
    info.steps = steps;
    send_control(QueuePairInfo::frame_kind, ucs::bytes_of(info));
}

bool RcChannel::on_control(const uct::Message& frame) noexcept {
    const std::optional<QueuePairInfo> info = ucs::read_as<QueuePairInfo>(frame.header);
    if (!info || frame.kind != QueuePairInfo::frame_kind)
        return false;
    on_info(*info);
    return true;
}

[[gnu::noinline]] void RcChannel::on_info(const QueuePairInfo& info) noexcept {
    const Purpose purpose = info.purpose == Purpose::copies    ? Purpose::answers
                            : info.purpose == Purpose::answers ? Purpose::copies
                                                               : Purpose::messages;
    if (purpose == Purpose::copies && (info.generation != copies_generation_ || copies_ == nullptr))
        return;
    if (purpose == Purpose::answers &&
        std::exchange(answers_generation_, info.generation) != info.generation)
        drop(purpose);
    if ((info.steps & QueuePairInfo::offer) != 0)
        negotiate(purpose, &info);
    Connection* connection = connection_for(purpose);
    if (connection == nullptr || !connection->is_connected())
        return;
    if ((info.steps & QueuePairInfo::ready) != 0) {
        connection->ready = true;
        if (purpose == Purpose::messages)
            open();
    } else if ((info.steps & QueuePairInfo::stalled) != 0 && purpose == Purpose::copies) {
        replace_copies(std::nullopt);
    } else if ((info.steps & QueuePairInfo::stalled) != 0 && connection->is_in_error()) {
        send_info(purpose, QueuePairInfo::stalled);
    }
}

void RcChannel::drop(Purpose purpose) noexcept {
    if (Connection* connection = std::exchange(connection_for(purpose), nullptr))
        resources_.drop(*connection, purpose);
}

void RcChannel::replace_copies(std::optional<uct::Status> verdict) noexcept {
    drop(Purpose::copies);
    ++copies_generation_;
    copier_.start_over(verdict);
    note_advance();
    port_.schedule(*this);
}

// An error on `answers_` needs nothing here: the peer sees its copies fail or stall.
[[gnu::noinline]] void RcChannel::on_error(Connection& connection, const char* text) noexcept {
    if (&connection == copies_)
        replace_copies(std::nullopt);
    else if (&connection == messages_)
        break_off(UCS_ERR_IO_ERROR, text);
}

// Operations that are under way get no completion: the owner cancels them when it hears of the
// failure. The queue pair for messages acknowledges no more, but stays until the channel goes,
// because the completion queue may still have messages that it has acknowledged.
void RcChannel::on_end() noexcept {
    drop(Purpose::copies);
    drop(Purpose::answers);
    if (messages_ != nullptr) {
        messages_->ready = false;
        messages_->stop();
    }
}

// Messages.

Buffer* RcChannel::make_room(std::size_t /*size*/) noexcept {
    return resources_.has_room(messages_) ? resources_.take_buffer(*messages_) : nullptr;
}

// This and `send` skip the backlog when the queue pair has room.
[[gnu::flatten]] void RcChannel::commit(uct::Kind kind, std::size_t header_size,
                                        std::size_t payload_size) noexcept {
    const bool more_follows = take_more_follows();
    PortLock lock(port_.mutex);
    if (!may_send() || !resources_.has_room(messages_) || reserved_->pool == nullptr) [[unlikely]] {
        lock.unlock();
        return Channel::commit(kind, header_size, payload_size);
    }
    fabric::lay_out(*reserved_, next_rc_frame(kind, header_size), payload_size);
    count_as_sent();
    post_buffer(static_cast<RegisteredBuffer&>(*reserved_), true, more_follows);
}

// Within the quota, a short message goes inline and unsignalled, as the one before it did.
bool RcChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    ucs::SpinLock& mutex = port_.mutex;
    if (!mutex.try_lock()) [[unlikely]]
        return send_checked(kind, header, payload);
    if (payload.size() >= inline_below_ || resources_.is_work_scarce() || !take_quota())
        [[unlikely]] {
        mutex.unlock();
        return send_checked(kind, header, payload);
    }
    resources_.count_unsignalled(*messages_);
    inline_send_.fill(next_rc_frame(kind, sizeof header), header, payload);
    if (!inline_send_.post(*messages_)) [[unlikely]]
        on_error(*messages_, "a request was refused");
    port_.mutex.unlock();
    return true;
}

[[gnu::noinline, gnu::flatten]] bool RcChannel::send_checked(uct::Kind kind, std::uint64_t header,
                                                             ucs::Bytes payload) noexcept {
    PortLock lock(port_.mutex);
    if (may_send() && resources_.has_room(messages_)) [[likely]] {
        const Frame frame = next_rc_frame(kind, sizeof header);
        if (payload.size() < inline_below_) {
            count_as_sent();
            inline_send_.fill(frame, header, payload);
            post_request(inline_send_.request, true, false);
            inline_send_.request.send_flags = IBV_SEND_INLINE;
            grant_quota(messages_->room_unsignalled());
            return true;
        }
        if (RegisteredBuffer* buffer = resources_.take_buffer(*messages_)) {
            count_as_sent();
            fabric::fill(*buffer, frame, header, payload);
            post_buffer(*buffer, true, false);
            return true;
        }
    }
    lock.unlock();
    return Channel::send(kind, header, payload);
}

[[gnu::flatten]] bool RcChannel::post(Buffer& frame) noexcept {
    if (!resources_.has_room(messages_))
        return false;
    fabric::set_note(frame, withdrawals_);
    const bool is_message = Frame::in(frame).is_message();
    if (frame.pool != nullptr) [[likely]] {
        post_buffer(static_cast<RegisteredBuffer&>(frame), is_message, false);
        return true;
    }
    if (frame.size <= messages_->max_inline()) {
        post_send(inline_piece_of(frame.bytes()), is_message, false);
    } else {
        RegisteredBuffer* copy = resources_.take_buffer(*messages_);
        if (copy == nullptr)
            return false;
        std::memcpy(copy->data, frame.data, copy->size = frame.size);
        post_buffer(*copy, is_message, false);
    }
    frame.release();
    return true;
}

void RcChannel::post_buffer(RegisteredBuffer& frame, bool is_message, bool more_follows) noexcept {
    post_send(piece_of(frame), is_message, more_follows);
    if (frame.size <= messages_->max_inline())
        frame.release();
    else
        messages_->hold(frame);
}

void RcChannel::post_send(ibv_sge piece, bool is_message, bool more_follows) noexcept {
    const bool is_inline = piece.length <= messages_->max_inline();
    ibv_send_wr request;
    request.next = nullptr;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = is_inline ? unsigned{IBV_SEND_INLINE} : 0;
    post_request(request, is_message, more_follows && !is_inline);
}

void RcChannel::post_request(ibv_send_wr& request, bool is_message, bool may_defer) noexcept {
    revoke_quota();
    // A guarded sender is about to wait for the acknowledgement. Signalling now saves a request.
    resources_.label(*messages_, request, is_message && liveness_.is_guarded(), sent_mark());
    if (may_defer && resources_.defer(*messages_, request))
        return;
    if (!resources_.post(*messages_, request)) [[unlikely]]
        on_error(*messages_, "a request was refused");
}

void RcChannel::note_withdrawal() noexcept {
    ++withdrawals_;
    schedule_receipt();
}

void RcChannel::on_frame(Buffer& frame) noexcept {
    note_answer();
    if (connecting() && !has_ended()) [[unlikely]] {
        messages_->ready = true; // The link has yet to bring word of that.
        open();
    }
    if (frame.size >= sizeof(Frame)) [[likely]]
        if (const auto count = static_cast<std::uint16_t>(Frame::in(frame).note);
            ucs::is_after(count, peer_withdrawals_)) [[unlikely]]
            peer_withdrawals_ = count;
    arrive(frame);
}

[[gnu::noinline]] void RcChannel::on_sent(Connection& connection,
                                          const ibv_wc& completion) noexcept {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
        if (&connection == copies_)
            return on_failed_copy(completion);
        if (completion.status == IBV_WC_RETRY_EXC_ERR)
            break_off(UCS_ERR_ENDPOINT_TIMEOUT, "its device no longer answers for it");
        else
            on_error(connection, ibv().wc_status_str(completion.status));
        // Other channels need the room, however long the owner takes to hear of the failure.
        if (const WorkId work = WorkId::of(completion); !messages_->is_retired(work.number)) {
            resources_.retire(*messages_, work.number);
            messages_->release_retired();
        }
        return;
    }
    note_answer();
    const WorkId work = WorkId::of(completion);
    const bool is_unconfirmed =
        completion.opcode == IBV_WC_RDMA_READ && must_confirm_read(completion.byte_len);
    resources_.retire(connection, work.number - (is_unconfirmed ? 1 : 0));
    note_answered();
    if (&connection == messages_) {
        note_acknowledged(static_cast<std::uint16_t>(work.note - acknowledged()));
    } else {
        copies_stalled_ = false;
        copier_.on_retired(connection);
    }
    connection.release_retired();
    note_advance();
    port_.schedule(*this);
}

void RcChannel::on_failed_copy(const ibv_wc& completion) noexcept {
    WEFT_LOG(diag, "an RDMA operation on {} failed: {}", describe_peer(),
             ibv().wc_status_str(completion.status));
    // Only an access error says what the peer has done: all before the request, and nothing after.
    // If the peer is dead, the queue pair for messages will report that.
    if (completion.status != IBV_WC_REM_ACCESS_ERR)
        return replace_copies(std::nullopt);
    resources_.retire(*copies_, WorkId::of(completion).number - 1);
    copier_.on_retired(*copies_);
    replace_copies(UCS_ERR_INVALID_ADDR);
}

bool RcChannel::post_requests() noexcept {
    if (connecting())
        return true;
    if (must_signal_ || must_probe_) {
        // A signalled request that is in flight serves as an acknowledgement and as a probe.
        const bool needed = must_probe_
                                ? messages_->in_flight() == 0 || !messages_->is_all_signalled()
                                : !messages_->is_all_signalled();
        if (needed)
            revoke_quota();
        if (!needed || resources_.post_signalled(*messages_, sent_mark()))
            must_signal_ = must_probe_ = false;
    }
    if (copies_ == nullptr && copier_.has_waiting() && !has_ended()) [[unlikely]]
        negotiate(Purpose::copies, nullptr);
    const bool all_posted = copies_ == nullptr || !copies_->ready || copier_.post(*copies_);
    return all_posted && !must_signal_ && !must_probe_;
}

bool RcChannel::has_copied(std::uint32_t count) noexcept {
    if (copier_.has_reported(count))
        return true;
    copier_.request_completion();
    return false;
}

// Liveness. The peer's device answers a probe even while the peer is stopped, and this side's
// device gives up on a dead peer by itself. So the link's silence counts only while connecting, or
// with `Quirk::retries_for_ever`.

bool RcChannel::is_watched_by_device() const noexcept {
    return !connecting() && (unanswered_probes_ < 2 || !port().device.has(Quirk::retries_for_ever));
}

void RcChannel::probe() noexcept {
    unanswered_probes_ = std::min(unanswered_probes_ + 1, 2);
    must_probe_ = !connecting();
    if (!is_watched_by_device())
        VerbsChannel::probe();
}

// All of a channel's queue pairs share a path, so a probe on one covers the RDMA operations too,
// even those that wait for a stopped peer to connect their queue pair.
void RcChannel::request_answer() noexcept {
    must_probe_ = true;
    copier_.request_completion();
}

bool RcChannel::awaits_answer() const noexcept {
    return !is_watched_by_device() && VerbsChannel::awaits_answer();
}

void RcChannel::note_answer() noexcept {
    liveness_.note_heard();
    unanswered_probes_ = 0;
}

// A queue pair that has refused a key answers no more, and its NAK may have been lost.
void RcChannel::on_check(ucs::Duration /*now*/) noexcept {
    const bool waiting = copies_ != nullptr && copies_->awaits_completion();
    if (std::exchange(copies_stalled_, waiting) && waiting && link_.is_settled())
        send_info(Purpose::copies, QueuePairInfo::stalled);
}

} // namespace weft::verbs
