#pragma once

#include "ucp/core/peer.hpp"
#include "ucp/memory/key.hpp"
#include "ucp/proto/rma/short_puts.hpp"

namespace weft::ucp::rma {

/// The recallable messages to one peer; see recallable.hpp. It is on the worker's backlog while the
/// peer may not have read them all.
struct RecallState final : ucs::Arbiter::Group {
    RecallState(Peer& owner, std::uint64_t sent) noexcept : peer(owner), last_unrecallable(sent) {}
    ~RecallState() {
        for (const RemoteKey* key : keys_)
            if (key != nullptr)
                key->release();
    }

    ucs::Arbiter::Step serve() noexcept override;

    /// A recall checks that a region is still mapped, and the client may have destroyed its key by
    /// then. So the keys to the last few regions are kept. Other messages are left to the target.
    void keep_key(const RemoteKey& key) noexcept {
        if (find_key(key.region) != nullptr) [[likely]]
            return;
        key.retain();
        if (keys_.back() != nullptr)
            keys_.back()->release();
        std::shift_right(keys_.begin(), keys_.end(), 1);
        keys_.front() = &key;
    }

    const RemoteKey* find_key(RegionId region) const noexcept {
        for (const RemoteKey* key : keys_)
            if (key == nullptr || key->region == region)
                return key;
        return nullptr;
    }

    Peer& peer;
    std::uint64_t last_unrecallable;           ///< `PeerState::sent`, as of the last such message
    bool puts_unread = false;                  ///< as far as is known
    std::size_t gets = 0;                      ///< that have not ended
    ucs::List<Request, InQueue> recalled_gets; ///< They have their bytes, and end in `serve`.

    // A flush or a fence waits for this count of messages, which end at that mark.
    std::uint64_t awaited = 0;
    std::uint32_t awaited_mark = 0;

    // The peer has until the deadline to read up to the mark. The next progress sets both.
    ucs::Time deadline = ucs::never;
    std::uint32_t timed_mark = 0;
    std::size_t untimed = 0; ///< messages behind that mark, of which a long one counts as several

    unsigned direct_left = 0; ///< short operations that go by single copy before the next message
    unsigned backoff = 0;     ///< what `direct_left` was last set to, halved by each answer

private:
    std::array<const RemoteKey*, 8> keys_{}; ///< referenced, the newest first
};

/// The operations that a lane's device has been given, and is not known to have done.
struct DeviceWork {
    uct::Channel* channel;  ///< null once it is lost
    std::uint64_t position; ///< the channel's, behind the last of them

    /// The same for the last put that had no completion.
    std::optional<std::uint64_t> short_puts;
};

/// What flush and fence need to know of the one-sided operations with one peer.
struct PeerState final : PeerProtocol {
    static constexpr ProtocolId id = ProtocolId::rma;

    /// Whether every operation that has ended here is known to be done at the target too, with no
    /// error left to report.
    bool is_settled() const noexcept {
        return confirmed == sent && !on_device && unreported == UCS_OK;
    }

    /// Counts a message that gets no answer of its own, and can't be recalled.
    void count_sent() noexcept {
        ++sent;
        if (recall)
            recall->last_unrecallable = sent;
    }

    bool has_unconfirmed_stripes() const noexcept { return confirmed < last_stripe; }

    /// The target only counts striped bytes. So while a `Confirm` waits for some, no more may go:
    /// they would be taken for those.
    bool may_send_stripe() const noexcept { return confirmed >= stripes_asked; }

    void note_confirmed(std::uint64_t count) noexcept {
        confirmed = count;
        fenced = fenced && confirmed != sent;
    }

    void on_failed(Peer& peer) noexcept override;
    void on_endpoint_opened(Endpoint& endpoint) noexcept override;
    void on_channel_lost(Peer& peer, uct::Channel& channel) noexcept override;
    void take_over(Peer& stand_in) noexcept override;

    std::size_t fence_waiters = 0; ///< queued fences, and the direct accesses that wait behind them
    bool fenced = false;           ///< A fence follows messages that are not confirmed yet.

    /// A short access went by single copy. The next flush then ends only in progress. Otherwise two
    /// processes that access each other's memory would never poll, and each would recall the
    /// other's messages for ever.
    bool owes_poll = false;

    Status unreported = UCS_OK; ///< an error of ours, which our next flush reports
    Status refusal = UCS_OK;    ///< of a put or an atomic of the peer's, for our next `Confirmed`

    std::size_t accesses = 0;  ///< operations that have not ended
    std::size_t gets = 0;      ///< the gets among them
    std::size_t unordered = 0; ///< those that a later message could overtake
    std::size_t off_lane = 0;  ///< of those, the ones with `Order::off_lane`

    /// Each waits for an older access with `Order::off_lane`, and looks again when any has ended.
    ucs::List<Request, InQueue> parked_flushes;

    // Counts of the messages that get no answer of their own.
    std::uint64_t sent = 0;
    std::uint64_t asked = 0;
    std::uint64_t confirmed = 0;
    ucs::List<Request, InQueue> flushes; ///< Each waits until `confirmed` reaches its count.

    // Of `wire::PutStripe`.
    std::uint64_t striped_out = 0;   ///< bytes sent
    std::uint64_t striped_in = 0;    ///< bytes that have come from the peer
    std::uint64_t last_stripe = 0;   ///< `sent`, as of the last one
    std::uint64_t stripes_asked = 0; ///< the count of the last `Confirm` that named new bytes

    std::unique_ptr<RecallState> recall; ///< made for the first access that could be recalled

    std::optional<DeviceWork> on_device;

    /// A put that lands twice could undo its target's reset of a flag. So short ones are kept and
    /// repeated only for a client that has asked for failover, or whose targets can't do that.
    bool repeats_short_puts = false;
    std::unique_ptr<ShortPuts> kept_puts; ///< made for the first of them
    Traffic* device_atomic_traffic = nullptr;
};

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::rma;

    /// Of a peer that failed with operations unconfirmed. It is for the worker's next flush.
    Status unreported_loss = UCS_OK;
};

inline PeerState& state_of(const Peer& peer) noexcept {
    return peer.state<PeerState>();
}

/// Whether a direct access may go at once, without overtaking a fence.
inline bool is_unfenced(const Peer& peer) noexcept {
    return peer.status() == UCS_OK && state_of(peer).fence_waiters == 0 && !state_of(peer).fenced;
}

} // namespace weft::ucp::rma
