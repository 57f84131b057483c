#include "transports/verbs/rc_channel.hpp"

#include "ucs/log.hpp"

namespace weft::verbs {

RcChannel::RcChannel(RcCarrier& carrier, const PortAddress& remote)
    : VerbsChannel(carrier.port, remote), carrier_(carrier) {
    attributes_.max_payload = rc_payload(port_.device, port_.device.path_mtu(remote));
    attributes_.least_fragment = attributes_.max_payload;
}

// Queue pairs.

void RcChannel::on_linked() noexcept {
    try {
        answers_ = &carrier_.open(*this, Purpose::answers);
    } catch (const std::exception& error) {
        return end(UCS_ERR_UNREACHABLE, error.what());
    }
    negotiate(Purpose::messages, nullptr);
}

/// Makes this side's queue pair if there is none, connects it to one that is offered, and says so.
void RcChannel::negotiate(Purpose purpose, const Terms* offer) noexcept {
    Connection*& connection = connection_for(purpose);
    std::uint8_t steps = 0;
    try {
        if (connection == nullptr) {
            connection = &carrier_.open(*this, purpose);
            steps |= Terms::offer;
        }
        if (offer != nullptr && !connection->is_connected()) {
            connection->connect(remote(), *offer);
            steps |= Terms::ready | (purpose == Purpose::answers ? Terms::offer : 0);
        }
    } catch (const std::exception& error) {
        return end(connecting() ? UCS_ERR_UNREACHABLE : UCS_ERR_IO_ERROR, error.what());
    }
    if (steps != 0)
        tell_terms(purpose, steps);
}

/// False if there is no room for the queue pair.
bool RcChannel::open_copies() noexcept {
    try {
        copies_ = &carrier_.open(*this, Purpose::copies);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} is reached by messages alone: {}", describe_peer(), error.what());
        return false;
    }
    tell_terms(Purpose::copies, Terms::offer);
    return true;
}

void RcChannel::tell_terms(Purpose purpose, std::uint8_t steps) noexcept {
    Terms terms = connection_for(purpose)->terms();
    terms.generation = purpose == Purpose::copies ? copies_generation_ : answers_generation_;
    terms.purpose = purpose;
    terms.steps = steps;
    tell_over_link(Frame::terms, ucs::bytes_of(terms));
}

[[gnu::noinline]] void RcChannel::on_terms(const Terms& terms) noexcept {
    const Purpose purpose = terms.purpose == Purpose::copies    ? Purpose::answers
                            : terms.purpose == Purpose::answers ? Purpose::copies
                                                                : Purpose::messages;
    if (purpose == Purpose::copies &&
        (terms.generation != copies_generation_ || copies_ == nullptr))
        return;
    if (purpose == Purpose::answers &&
        std::exchange(answers_generation_, terms.generation) != terms.generation)
        drop(purpose);
    if ((terms.steps & Terms::offer) != 0)
        negotiate(purpose, &terms);
    Connection* connection = connection_for(purpose);
    if (connection == nullptr || !connection->is_connected())
        return;
    if ((terms.steps & Terms::ready) != 0) {
        connection->ready = true;
        if (purpose == Purpose::messages)
            VerbsChannel::open();
    } else if ((terms.steps & Terms::doubt) != 0 && purpose == Purpose::copies) {
        replace_copies(std::nullopt);
    } else if ((terms.steps & Terms::doubt) != 0 && connection->is_in_error()) {
        tell_terms(purpose, Terms::doubt);
    }
}

void RcChannel::drop(Purpose purpose) noexcept {
    if (Connection* connection = std::exchange(connection_for(purpose), nullptr))
        carrier_.drop(*connection, purpose);
}

void RcChannel::replace_copies(std::optional<uct::Status> verdict) noexcept {
    drop(Purpose::copies);
    ++copies_generation_;
    copier_.start_over(verdict);
    note_advance();
    port_.schedule(*this);
}

// The peer learns by itself that its copies get no answers.
[[gnu::noinline]] void RcChannel::on_error(Connection& connection, const char* text) noexcept {
    if (&connection == copies_)
        replace_copies(std::nullopt);
    else if (&connection == messages_)
        end(UCS_ERR_IO_ERROR, text);
}

// Operations that are under way end with the channel, and for its reason.
void RcChannel::on_end() noexcept {
    for (const Purpose purpose : {Purpose::messages, Purpose::copies, Purpose::answers})
        drop(purpose);
}

// Messages.

Parcel* RcChannel::make_room(std::size_t /*size*/) noexcept {
    return carrier_.has_room(messages_) ? carrier_.take_buffer(*messages_) : nullptr;
}

// What fits a request needs no buffer.
[[gnu::flatten]] bool RcChannel::send(uct::Kind kind, std::uint64_t header,
                                      ucs::Bytes payload) noexcept {
    struct {
        Frame frame;
        std::uint64_t header;
        std::array<std::byte, 112> payload;
    } message;
    const std::size_t size = sizeof message - sizeof message.payload + payload.size();
    PortLock lock(port_.mutex);
    if (size > sizeof message || !may_send() || !carrier_.has_room(messages_) ||
        size > messages_->max_inline()) {
        lock.unlock();
        return VerbsChannel::send(kind, header, payload);
    }
    message.frame = count_as_sent(kind, sizeof header);
    message.header = header;
    ucs::copy(message.payload.data(), payload.data(), payload.size());
    post({ucs::address_of(&message), static_cast<std::uint32_t>(size), 0}, true);
    return true;
}

void RcChannel::post(ibv_sge piece, bool counted) noexcept {
    ibv_send_wr request;
    request.next = nullptr;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = piece.length <= messages_->max_inline() ? unsigned{IBV_SEND_INLINE} : 0;
    carried_ += counted ? 1 : 0;
    // A guarded sender is about to ask, and this spares the question a request of its own.
    carrier_.label(*messages_, request, guarded_ && counted, note());
    const bool is_held = holding_ && (request.send_flags & IBV_SEND_INLINE) == 0 &&
                         carrier_.hold(*messages_, request);
    if (!is_held && !carrier_.post(*messages_, request)) [[unlikely]]
        on_error(*messages_, "a request was refused");
}

[[gnu::flatten]] bool RcChannel::carry(Parcel& frame, bool counted) noexcept {
    if (!carrier_.has_room(messages_))
        return false;
    Connection& connection = *messages_;
    const bool is_inline = frame.size <= connection.max_inline();
    Parcel* source = &frame;
    if (!is_inline && frame.home == nullptr) [[unlikely]] {
        source = carrier_.take_buffer(connection);
        if (source == nullptr)
            return false;
        std::memcpy(source->data, frame.data, source->size = frame.size);
        frame.release();
    }
    post(piece_of(*source), counted);
    if (is_inline)
        source->release();
    else
        connection.hold(*source);
    return true;
}

void RcChannel::on_frame(Parcel& frame) noexcept {
    heard_ = true;
    unanswered_probes_ = 0;
    if (connecting()) [[unlikely]] {
        messages_->ready = true; // Word of that is on its way.
        VerbsChannel::open();
    }
    arrive(frame);
}

[[gnu::noinline]] void RcChannel::on_sent(Connection& connection,
                                          const ibv_wc& completion) noexcept {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
        if (&connection == copies_)
            on_failed_copy(completion);
        else if (completion.status == IBV_WC_RETRY_EXC_ERR)
            end(UCS_ERR_ENDPOINT_TIMEOUT, "its device no longer answers for it");
        else
            on_error(connection, ibv().wc_status_str(completion.status));
        return;
    }
    heard_ = true;
    unanswered_probes_ = 0;
    const WorkId work = WorkId::of(completion);
    const bool is_doubtful =
        completion.opcode == IBV_WC_RDMA_READ && doubts_read_of(completion.byte_len);
    carrier_.retire(connection, work.number - (is_doubtful ? 1 : 0));
    if (&connection == messages_) {
        acknowledged_ += static_cast<std::uint16_t>(work.note - acknowledged_);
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
    // Only a refusal says what the peer has done: all before the request, and nothing after. If the
    // peer is dead, the queue pair for messages will tell.
    if (completion.status != IBV_WC_REM_ACCESS_ERR)
        return replace_copies(std::nullopt);
    carrier_.retire(*copies_, WorkId::of(completion).number - 1);
    copier_.on_retired(*copies_);
    replace_copies(UCS_ERR_INVALID_ADDR);
}

bool RcChannel::carry_on() noexcept {
    if (connecting())
        return true;
    if (must_hasten_ || must_probe_) {
        // A completion that is on its way does for either.
        const bool needed = must_probe_
                                ? messages_->in_flight() == 0 || !messages_->is_all_signalled()
                                : !messages_->is_all_signalled();
        if (!needed || carrier_.nudge(*messages_, note()))
            must_hasten_ = must_probe_ = false;
    }
    if (copies_ == nullptr && copier_.has_waiting() && !failure()) [[unlikely]]
        negotiate(Purpose::copies, nullptr);
    const bool all_posted = copies_ == nullptr || !copies_->ready || copier_.post(*copies_);
    return all_posted && !must_hasten_ && !must_probe_;
}

bool RcChannel::has_copied(std::uint32_t count) noexcept {
    if (copier_.has_reported(count))
        return true;
    copier_.hasten();
    return false;
}

// The peer's device answers a probe even while the peer is stopped, and a real one gives up on a
// dead peer by itself. Soft-RoCE would try for ever, so there the link is asked after a while,
// and its silence counts as on UD.

void RcChannel::probe() noexcept {
    unanswered_probes_ = std::min(unanswered_probes_ + 1, 2);
    must_probe_ = !connecting();
    if (!is_vouched_for())
        link_.probe();
}

// A queue pair that has refused a key answers no more, and its refusal may have been lost.
void RcChannel::check(ucs::Time now) noexcept {
    VerbsChannel::check(now);
    const bool waiting = copies_ != nullptr && copies_->awaits_completion();
    if (std::exchange(copies_stalled_, waiting) && waiting && link_.is_settled())
        tell_terms(Purpose::copies, Terms::doubt);
}

bool RcChannel::is_vouched_for() const noexcept {
    return !connecting() && (unanswered_probes_ < 2 || !port_.device.is_soft_roce());
}

} // namespace weft::verbs
