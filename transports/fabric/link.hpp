#pragma once

#include "transports/fabric/buffer.hpp"

#include <algorithm>

namespace weft::fabric {

/// What a link puts before each datagram.
struct LinkHeader {
    static constexpr std::uint64_t data = 1;
    static constexpr std::uint64_t more = 2; ///< the next datagram continues this message
    static constexpr std::uint64_t ask = 4;  ///< acknowledge at once
    static constexpr unsigned flag_bits = 8;

    std::uint32_t sequence;
    std::uint32_t expected; ///< all before this have arrived
    std::uint64_t marks;    ///< the flags; above them, which of those after `expected` have too
};

/// Makes messages between two ends reliable and ordered, over datagrams that may be lost, doubled
/// or overtaken. It knows no device, thread or clock.
///
/// Acknowledgements ride on data, or follow after a delay, and name what has come beyond a gap. A
/// datagram is sent again once later ones have been acknowledged, or else after a time-out. The
/// window grows until something is lost, then halves and grows by one each round trip.
class Link {
public:
    class Wire {
    public:
        /// False if there is no room just now.
        virtual bool transmit(const LinkHeader& header, ucs::Bytes body) noexcept = 0;

        /// Takes the peer's next message. It may call `push`.
        virtual void receive(Buffer& message) noexcept = 0;

    protected:
        ~Wire() = default;
    };

    static constexpr std::uint32_t max_window = 64 - LinkHeader::flag_bits;
    static constexpr std::size_t max_message = 9 * ucs::KiB;
    static constexpr ucs::Duration acknowledgement_delay = std::chrono::milliseconds(1);
    static constexpr ucs::Duration longest_timeout = std::chrono::milliseconds(500);

    /// `max_body` fits a datagram. Both ends start from the same number.
    Link(Wire& wire, std::size_t max_body, std::uint32_t first_number = 0) noexcept;

    /// Whether the next `serve` would send another message at once.
    bool has_room() const noexcept { return end_ - oldest_ < window_; }

    bool fits(std::size_t size) const noexcept { return size <= max_body_; }

    /// Takes a message of up to `max_message`, room or not, and cuts it up if need be. False if
    /// memory has run out for that, and then it is still the caller's. `acknowledged` includes it
    /// only if it is `counted`.
    bool push(Buffer& message, bool counted) noexcept;

    /// Whether another message would be transmitted at once, behind all earlier ones.
    bool is_clear() const noexcept { return unsent_ == nullptr && has_room(); }

    /// Whether a time from `serve` or `next_time` is pending, which is no later than a time-out.
    bool has_timer() const noexcept {
        return acknowledge_at_ != ucs::never || timeout_at_ != ucs::never;
    }

    /// Takes a counted message that `fits`, while the link `is_clear`, and gives the header with
    /// which the caller transmits it at once. Its time-out starts at the next `serve`, so the
    /// caller needs no clock unless `must_time` says so. Then it sets `Buffer::sent_at`.
    LinkHeader push_transmitted(Buffer& message) noexcept {
        LinkHeader header = header_for(sent_, LinkHeader::data);
        if (is_time_to_ask()) [[unlikely]]
            header.marks |= LinkHeader::ask;
        message.number = sent_;
        message.counted = true;
        message.transmission = ++transmissions_;
        end_ = ++sent_;
        acknowledge_at_ = ucs::never;
        queue_.push_new(message);
        return header;
    }

    /// A few messages are enough to measure the round trip.
    static bool must_time(const Buffer& message) noexcept { return message.number % 16 == 0; }

    /// How many counted messages the peer has acknowledged.
    std::uint32_t acknowledged() const noexcept { return acknowledged_; }
    bool is_settled() const noexcept { return oldest_ == end_; }

    /// Has the peer acknowledge all that was pushed, without delay.
    void request_ack() noexcept;

    /// Has the peer answer, though nothing is outstanding.
    void probe() noexcept;

    /// From now on no time-out is longer than this, for a side that has little time left.
    void limit_timeouts(ucs::Duration limit, ucs::Time now) noexcept;

    /// Takes a datagram and its body. False if the peer has broken the protocol, or memory has run
    /// out, and then the link is of no more use.
    bool receive(const LinkHeader& header, Buffer& body, ucs::Time now) noexcept;

    /// Sends whatever is due. Call it after any of the above, and again at the time that it gives.
    ucs::Time serve(ucs::Time now) noexcept;

    /// When `serve` is next needed, which is `Time{}` if it is needed at once.
    ucs::Time next_time() const noexcept {
        const bool must_serve = lost_ != 0 || unsent_ != nullptr || must_ask_ ||
                                (timeout_at_ == ucs::never && (oldest_ != sent_ || probing_));
        return must_serve ? ucs::Time{} : std::min(timeout_at_, acknowledge_at_);
    }

    /// Whether `serve` has nothing to do, at any time.
    bool is_quiet() const noexcept {
        return is_settled() && !probing_ && !must_ask_ && acknowledge_at_ == ucs::never;
    }

    /// Whether data or a probe is unanswered.
    bool awaits_answer() const noexcept { return !is_settled() || probing_; }

    std::uint32_t window() const noexcept { return window_; }
    std::uint64_t take_repeats() noexcept { return std::exchange(repeats_, 0); }

private:
    LinkHeader header_for(std::uint32_t sequence, std::uint64_t flags) const noexcept {
        return {sequence, expected_, held_ << LinkHeader::flag_bits | flags};
    }

    /// Two datagrams in each window ask for an acknowledgement, so that the window stays open.
    bool is_time_to_ask() const noexcept {
        const std::uint32_t in_flight = sent_ + 1 - oldest_;
        return 2 * in_flight >= window_ && (in_flight == window_ || sent_ % (window_ / 2) == 0);
    }

    bool push_in_pieces(Buffer& message, bool counted) noexcept;
    void enqueue(Buffer& piece, bool more, bool counted) noexcept;
    bool send_due(ucs::Time now) noexcept;
    bool transmit(Buffer& piece, bool ask, ucs::Time now) noexcept;
    bool transmit(std::uint32_t sequence, std::uint64_t flags, ucs::Bytes body) noexcept;
    void take_acknowledgement(const LinkHeader& header, ucs::Time now) noexcept;
    void find_losses(std::uint64_t held, std::uint64_t latest_arrived) noexcept;
    void mark_lost(Buffer& piece) noexcept;
    void on_timeout() noexcept;
    void measure(ucs::Duration round_trip) noexcept;
    ucs::Duration timeout() const noexcept;
    bool assemble(Buffer& piece) noexcept;

    Wire& wire_;
    std::uint32_t max_body_;

    // Sending. The queue has the numbers from `oldest_` to `end_`; those before `sent_` have gone.
    Buffers queue_;
    Buffer* unsent_ = nullptr;
    std::uint32_t oldest_;
    std::uint32_t sent_;
    std::uint32_t end_;
    std::uint32_t asked_; ///< an acknowledgement of all before this has been asked for
    std::uint32_t acknowledged_ = 0;
    std::uint32_t window_ = 16;
    std::uint32_t growth_ = 0; ///< datagrams acknowledged since the window last grew
    std::uint32_t lost_ = 0;
    std::uint32_t timeouts_ = 0; ///< in a row
    bool must_ask_ = false;
    bool probing_ = false;
    std::uint64_t transmissions_ = 0;
    std::uint64_t halved_at_ = 0; ///< losses up to this transmission have had their effect
    std::uint64_t repeats_ = 0;
    ucs::Duration round_trip_{};
    ucs::Duration jitter_{};
    ucs::Duration timeout_limit_ = longest_timeout;
    ucs::Time timeout_at_ = ucs::never;

    // Receiving.
    std::uint32_t expected_;
    std::uint64_t held_ = 0; ///< a bit for each number after `expected_`
    Buffers early_;
    Buffers pieces_; ///< of the message that is arriving
    ucs::Time acknowledge_at_ = ucs::never;
};

} // namespace weft::fabric
