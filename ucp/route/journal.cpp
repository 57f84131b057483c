#include "ucp/route/journal.hpp"

#include "ucp/route/no_channel.hpp"

namespace weft::ucp {

// The channel may have one message that the log lacks so far, which only makes the log keep more.
void Journal::drop_acknowledged() noexcept {
    if (!log.empty() && open_channel_ == &channel_)
        log.keep_only(channel_.capabilities().recovery->unacknowledged());
}

// A journal at rest has no room, so its next message comes through here.
[[gnu::noinline]] bool Journal::make_room(std::size_t size) noexcept {
    watcher_.on_outstanding();
    if (!log.empty())
        log.drop_blocks(channel_.capabilities().recovery->unacknowledged());
    return log.make_room(size);
}

[[gnu::noinline]] void Journal::record_slowly(uct::Kind kind, ucs::Bytes header,
                                              ucs::Bytes payload) noexcept {
    if (make_room(MessageLog::size_for(header.size(), payload.size())))
        log.append(kind, header, payload);
    else
        log.skip(kind, payload.size());
}

[[gnu::always_inline]] inline void Journal::record(uct::Kind kind, ucs::Bytes header,
                                                   ucs::Bytes payload) noexcept {
    if (log.has_room(MessageLog::size_for(header.size(), payload.size()))) [[likely]]
        log.append(kind, header, payload);
    else
        record_slowly(kind, header, payload);
}

uct::Reservation Journal::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    // Room is made first, since the channel takes no call between this one and the commit.
    const std::size_t size = MessageLog::size_for(header_size, payload_size);
    if (!log.has_room(size) && open_channel_ == &channel_)
        make_room(size);
    return reserved_ = open_channel_->reserve(header_size, payload_size);
}

void Journal::commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
    if (log.has_room(MessageLog::size_for(header_size, payload_size))) [[likely]]
        log.append(kind, {reserved_.header, header_size}, {reserved_.payload, payload_size});
    else
        log.skip(kind, payload_size);
    channel_.commit(kind, header_size, payload_size);
}

bool Journal::send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
    if (!open_channel_->send_copy(kind, header, payload))
        return false;
    record(kind, header, payload);
    return true;
}

[[gnu::noinline]] void Journal::record_long(uct::Kind kind, std::uint64_t header,
                                            ucs::Bytes payload) noexcept {
    record(kind, ucs::bytes_of(header), payload);
}

bool Journal::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    if (!open_channel_->send(kind, header, payload))
        return false;
    if (payload.size() <= MessageLog::short_payload && log.has_room(MessageLog::short_size))
        [[likely]]
        log.append_short(kind, header, payload);
    else
        record_long(kind, header, payload);
    return true;
}

bool Journal::take_over(const uct::Message& message) noexcept {
    if (!open_channel_->take_over(message))
        return false;
    record_slowly(message.kind, message.header, message.payload);
    return true;
}

std::size_t Journal::send_from(uct::Kind kind, ucs::Bytes header, const uct::Slice& payload,
                               const void* lender) noexcept {
    uct::Gather* gather = open_channel_->capabilities().gather;
    const std::size_t size = gather != nullptr ? gather->send_from(kind, header, payload) : 0;
    if (size == 0)
        return 0;
    if (const std::size_t room = MessageLog::size_for(header.size(), 0);
        log.has_room(room) || make_room(room))
        log.append_loan(kind, header, {payload.region, payload.offset, size}, lender);
    else
        log.skip(kind, size);
    if (lender == nullptr)
        end_loans(nullptr);
    return size;
}

void Journal::end_loans(const void* lender) noexcept {
    if (!log.has_loan_from(lender))
        return;
    drop_acknowledged();
    log.end_loans(lender);
}

void Journal::note_access() noexcept {
    if (!std::exchange(has_open_access_, true))
        watcher_.on_outstanding();
}

bool Journal::has_outstanding() noexcept {
    drop_acknowledged();
    // Asking has the device report its accesses, so that a later loss leaves only new ones in
    // doubt.
    if (has_open_access_ && uct::has_sent_all(channel_))
        has_open_access_ = false;
    return !log.empty() || has_open_access_;
}

bool Journal::review() noexcept {
    const bool any = has_outstanding();
    if (log.empty())
        log.clear();
    return any;
}

void Journal::freeze() noexcept {
    drop_acknowledged();
    open_channel_ = &no_channel();
}

} // namespace weft::ucp
