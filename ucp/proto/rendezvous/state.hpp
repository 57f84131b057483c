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

    /// This many more of its offers are read at once, since it has lately been slow to push.
    unsigned presumed_away = 0;
};

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::rendezvous;

    /// Whether progress has to call `watch`.
    bool is_watching() const noexcept { return !watched.empty(); }

    /// Receives that are being pushed to, and could read instead.
    ucs::List<Request, InQueue> watched;
    std::size_t open_offers = 0; ///< to all peers
};

} // namespace weft::ucp::rendezvous
