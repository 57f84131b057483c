#pragma once

#include "ucp/core/peer.hpp"

namespace weft::ucp::rma {

/// What flush and fence need to know of the one-sided operations with one peer.
struct PeerState final : PeerProtocol {
    static constexpr ProtocolId id = ProtocolId::rma;

    /// Whether every operation that has ended here is known to be done at the target too, with no
    /// error left to report.
    bool is_settled() const noexcept {
        return confirmed == sent && !on_device && unreported == UCS_OK;
    }

    void on_failed(Peer& peer) noexcept override;
    void on_channel_lost(Peer& peer, uct::Channel& channel) noexcept override;
    void take_over(Peer& stand_in) noexcept override;

    std::size_t fence_waiters = 0; ///< queued fences, and the direct accesses that wait behind them
    bool fenced = false;           ///< A fence follows messages that are not confirmed yet.

    std::size_t accesses = 0;  ///< operations that have not ended
    std::size_t gets = 0;      ///< the gets among them
    std::size_t unordered = 0; ///< those that a later message could overtake

    // Counts of the messages that get no answer of their own.
    std::uint64_t sent = 0;
    std::uint64_t asked = 0;
    std::uint64_t confirmed = 0;
    ucs::List<Request, InQueue> flushes; ///< Each waits until `confirmed` reaches its count.

    /// The lane's position behind the last operation that went to its device, until that is done.
    std::optional<std::uint64_t> on_device;
    Traffic* device_atomic_traffic = nullptr;

    Status unreported = UCS_OK; ///< an error of ours, which our next flush reports
    Status refusal = UCS_OK;    ///< of a put or an atomic of the peer's, for our next `Confirmed`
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
