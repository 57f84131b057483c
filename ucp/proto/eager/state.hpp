#pragma once

#include "ucp/core/held_message.hpp"
#include "ucp/core/peer.hpp"

namespace weft::ucp::eager {

/// What a protocol wants of a held message that is still arriving.
struct Holder {
    HeldMessage* message = nullptr;
    std::size_t alignment = 1; ///< of its data

    /// Called once it is whole, or with the reason why it never will be.
    void (*on_end)(Peer&, HeldMessage&, Status) noexcept = nullptr;
};

/// The fragmented message that is arriving from a peer. Its bytes go to the receive that it has
/// matched, or else to the held message, or else nowhere.
struct Assembly {
    bool active() const noexcept { return offset < length; }

    std::size_t offset = 0;
    std::size_t length = 0;
    Request* request = nullptr;
    Holder holder;
};

struct PeerState final : PeerProtocol {
    static constexpr ProtocolId id = ProtocolId::eager;

    void on_failing(Peer& peer) noexcept override;

    Assembly assembly;

    /// Bytes of long messages that have come from the peer, less those sent to it eagerly. It stays
    /// above zero while data flows both ways.
    std::uint32_t inflow = 0;
};

} // namespace weft::ucp::eager
