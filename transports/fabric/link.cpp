#include "transports/fabric/link.hpp"

#include <algorithm>

namespace weft::fabric {

namespace {

constexpr std::uint32_t min_window = 4;

// A datagram that this many later ones have overtaken is taken for lost.
constexpr std::uint64_t overtakers = 3;

constexpr ucs::Duration first_timeout = std::chrono::milliseconds(20);
constexpr ucs::Duration timeout_margin = 2 * Link::acknowledgement_delay;

// The delay before trying again when the wire has no room.
constexpr ucs::Duration wire_retry = std::chrono::microseconds(20);

} // namespace

Link::Link(Wire& wire, std::size_t max_body, std::uint32_t first_number) noexcept
    : wire_(wire), max_body_(static_cast<std::uint32_t>(max_body)), oldest_(first_number),
      sent_(first_number), end_(first_number), asked_(first_number), expected_(first_number) {}

// Sending.

bool Link::push(Buffer& message, bool counted) noexcept {
    if (message.size <= max_body_) [[likely]] {
        enqueue(message, false, counted);
        return true;
    }
    return push_in_pieces(message, counted);
}

[[gnu::noinline]] bool Link::push_in_pieces(Buffer& message, bool counted) noexcept {
    Buffers pieces;
    for (ucs::Bytes rest = message.bytes(); !rest.empty();) {
        Buffer* piece = Buffer::copy_of(rest.first(std::min<std::size_t>(rest.size(), max_body_)));
        if (piece == nullptr)
            return false;
        pieces.push_new(*piece);
        rest = rest.subspan(piece->size);
    }
    message.release();
    while (Buffer* piece = pieces.first()) {
        const bool more = pieces.after(*piece) != nullptr;
        enqueue(*piece, more, counted && !more);
    }
    return true;
}

void Link::enqueue(Buffer& piece, bool more, bool counted) noexcept {
    piece.number = end_++;
    piece.more = more;
    piece.counted = counted;
    queue_.push_back(piece);
    if (unsent_ == nullptr)
        unsent_ = &piece;
}

void Link::request_ack() noexcept {
    if (!is_settled() && std::exchange(asked_, end_) != end_)
        must_ask_ = true;
}

void Link::probe() noexcept {
    if (is_settled() && !std::exchange(probing_, true))
        must_ask_ = true;
}

void Link::limit_timeouts(ucs::Duration limit, ucs::Time now) noexcept {
    timeout_limit_ = limit;
    if (timeout_at_ != ucs::never)
        timeout_at_ = std::min(timeout_at_, now + limit);
}

ucs::Time Link::serve(ucs::Time now) noexcept {
    if (now >= timeout_at_)
        on_timeout();
    const bool all_sent = send_due(now);
    if (timeout_at_ == ucs::never && (oldest_ != sent_ || probing_))
        timeout_at_ = now + timeout();
    return all_sent ? std::min(timeout_at_, acknowledge_at_) : now + wire_retry;
}

bool Link::send_due(ucs::Time now) noexcept {
    for (Buffer* piece = queue_.first(); lost_ != 0; piece = queue_.after(*piece)) {
        if (!piece->lost)
            continue;
        if (!transmit(*piece, true, now))
            return false;
        piece->lost = false;
        piece->repeated = true;
        --lost_;
        ++repeats_;
    }
    while (unsent_ != nullptr && sent_ - oldest_ < window_) {
        Buffer* const next = queue_.after(*unsent_);
        const bool ask = (must_ask_ && next == nullptr) || is_time_to_ask();
        if (!transmit(*unsent_, ask, now))
            return false;
        must_ask_ = must_ask_ && next != nullptr;
        unsent_ = next;
        ++sent_;
    }
    const bool ask = must_ask_ && unsent_ == nullptr;
    if ((ask || now >= acknowledge_at_) && !transmit(sent_, ask ? LinkHeader::ask : 0, {}))
        return false;
    must_ask_ = must_ask_ && !ask;
    return true;
}

bool Link::transmit(Buffer& piece, bool ask, ucs::Time now) noexcept {
    if (!transmit(piece.number,
                  LinkHeader::data | (piece.more ? LinkHeader::more : 0) |
                      (ask ? LinkHeader::ask : 0),
                  piece.bytes()))
        return false;
    piece.transmission = ++transmissions_;
    piece.sent_at = now;
    return true;
}

bool Link::transmit(std::uint32_t sequence, std::uint64_t flags, ucs::Bytes body) noexcept {
    if (!wire_.transmit(header_for(sequence, flags), body))
        return false;
    acknowledge_at_ = ucs::never;
    return true;
}

void Link::take_acknowledgement(const LinkHeader& header, ucs::Time now) noexcept {
    const std::uint32_t advance = header.expected - oldest_;
    if (advance > sent_ - oldest_)
        return; // A later acknowledgement has overtaken this one.
    std::uint64_t latest_arrived = 0;
    ucs::Time latest_timed{};
    for (; oldest_ != header.expected; ++oldest_) {
        Buffer& piece = queue_.front();
        // A datagram that has waited for a repeated one says nothing about the round trip.
        latest_timed =
            piece.repeated || piece.held ? ucs::Time{} : std::max(latest_timed, piece.sent_at);
        latest_arrived = std::max(latest_arrived, piece.transmission);
        acknowledged_ += piece.counted ? 1 : 0;
        lost_ -= piece.lost ? 1 : 0;
        piece.release();
        if (window_ < max_window && (halved_at_ == 0 || ++growth_ >= window_)) {
            ++window_;
            growth_ = 0;
        }
    }
    if (latest_timed != ucs::Time{})
        measure(now - latest_timed);
    if (advance != 0 || oldest_ == sent_) {
        timeouts_ = 0;
        timeout_at_ = ucs::never;
    }
    const std::uint64_t held = header.marks >> LinkHeader::flag_bits;
    if (held != 0 || (oldest_ != sent_ && queue_.front().transmission < latest_arrived))
        find_losses(held, latest_arrived);
}

[[gnu::noinline]] void Link::find_losses(std::uint64_t held,
                                         std::uint64_t latest_arrived) noexcept {
    for (Buffer* piece = queue_.first(); piece != unsent_; piece = queue_.after(*piece)) {
        if (piece->number != oldest_ && (held >> (piece->number - oldest_ - 1) & 1) != 0) {
            piece->held = true;
            lost_ -= std::exchange(piece->lost, false) ? 1 : 0;
            latest_arrived = std::max(latest_arrived, piece->transmission);
        }
    }
    // Once the last one sent has arrived, no further evidence will come.
    const std::uint64_t margin = latest_arrived == transmissions_ ? 1 : overtakers;
    for (Buffer* piece = queue_.first(); piece != unsent_; piece = queue_.after(*piece)) {
        if (piece->held || piece->transmission + margin > latest_arrived)
            continue;
        mark_lost(*piece);
        if (piece->transmission > halved_at_) {
            window_ = std::max(window_ / 2, min_window);
            halved_at_ = transmissions_;
        }
    }
}

void Link::mark_lost(Buffer& piece) noexcept {
    lost_ += std::exchange(piece.lost, true) ? 0 : 1;
}

// A time-out repeats only the oldest datagram. If the peer was merely slow, that wastes little, and
// otherwise its acknowledgement shows what else is missing.
[[gnu::noinline]] void Link::on_timeout() noexcept {
    timeout_at_ = ucs::never;
    if (++timeouts_ > 1)
        window_ = std::max(window_ / 2, min_window);
    if (oldest_ != sent_)
        mark_lost(queue_.front());
    else
        must_ask_ = true;
}

void Link::measure(ucs::Duration round_trip) noexcept {
    if (round_trip_ == ucs::Duration{})
        round_trip_ = round_trip;
    jitter_ += (std::chrono::abs(round_trip - round_trip_) - jitter_) / 4;
    round_trip_ += (round_trip - round_trip_) / 8;
}

ucs::Duration Link::timeout() const noexcept {
    const ucs::Duration base =
        round_trip_ == ucs::Duration{} ? first_timeout : round_trip_ + 4 * jitter_ + timeout_margin;
    return std::min(base * (1 << std::min(timeouts_, 10U)), timeout_limit_);
}

// Receiving.

bool Link::receive(const LinkHeader& header, Buffer& body, ucs::Time now) noexcept {
    probing_ = false;
    take_acknowledgement(header, now);

    const bool is_data = (header.marks & LinkHeader::data) != 0;
    const std::uint32_t gap = header.sequence - expected_;
    if ((header.marks & LinkHeader::ask) != 0 || (is_data && (gap != 0 || held_ != 0)))
        acknowledge_at_ = now;
    if (!is_data || gap > max_window || (gap != 0 && (held_ >> (gap - 1) & 1) != 0)) {
        body.release();
        return true;
    }
    acknowledge_at_ = std::min(acknowledge_at_, now + acknowledgement_delay);
    body.number = header.sequence;
    body.more = (header.marks & LinkHeader::more) != 0;
    if (gap != 0) {
        held_ |= std::uint64_t{1} << (gap - 1);
        early_.push_back(body);
        return true;
    }
    for (Buffer* piece = &body;;) {
        const bool has_next = (held_ & 1) != 0;
        held_ >>= 1;
        ++expected_;
        if (!assemble(*piece))
            return false;
        if (!has_next)
            return true;
        for (piece = early_.first(); piece->number != expected_;)
            piece = early_.after(*piece);
    }
}

bool Link::assemble(Buffer& piece) noexcept {
    if (!piece.more && pieces_.empty()) [[likely]] {
        piece.unlink();
        wire_.receive(piece);
        return true;
    }
    pieces_.push_back(piece);
    std::size_t size = 0;
    for (const Buffer& part : pieces_)
        size += part.size;
    if (size > max_message || piece.size == 0)
        return false;
    if (piece.more)
        return true;
    Buffer* message = Buffer::make(size);
    if (message == nullptr)
        return false;
    std::byte* to = message->data;
    for (const Buffer& part : pieces_)
        to = std::ranges::copy(part.bytes(), to).out;
    pieces_.clear();
    wire_.receive(*message);
    return true;
}

} // namespace weft::fabric
