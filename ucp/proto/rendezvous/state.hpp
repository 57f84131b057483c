#pragma once

#include "ucp/core/peer.hpp"

namespace weft::ucp::rendezvous {

struct PeerState final : PeerProtocol {
    static constexpr ProtocolId id = ProtocolId::rendezvous;

    void on_channel_lost(Peer& /*peer*/, uct::Channel& channel) noexcept override {
        if (offered_on == &channel)
            offered_on = nullptr;
    }

    std::size_t open_offers = 0; ///< ours, to the peer

    /// The peer's lane, where its exposed buffers can be read.
    uct::Channel* offered_on = nullptr;
    std::uint64_t fragments_received = 0;
    std::uint32_t first_bytes = 0;     ///< read so far for the sake of `Attributes::cold_bytes`
    std::uint32_t pushed_receives = 0; ///< that the peer has been asked to push to

    /// This many more of its offers are read at once, since it has lately been slow to push.
    std::uint16_t presumed_away = 0;
    std::uint16_t next_presumed_away = 0; ///< what that is set to if it is slow again
};

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::rendezvous;

    /// Whether progress has to call `watch`.
    bool is_watching() const noexcept { return !watched.empty(); }

    /// Receives that are being pushed to, and could read instead.
    ucs::List<Request, InQueue> watched;
    std::size_t open_offers = 0; ///< to all peers
    std::uint64_t offers_made = 0;

    /// The last receive overlapped with a send. In an exchange, the peer's offer may well arrive
    /// before this side has made its own.
    bool last_crossed = false;
};

} // namespace weft::ucp::rendezvous
