#pragma once

#include "ucp/core/held_message.hpp"
#include "ucp/core/peer.hpp"

#include <map>

namespace weft::ucp::stream {

/// The bytes that come to one endpoint. It may be there before the endpoint is. While it has
/// bytes and an endpoint, and has not been polled, it is on its worker's list.
struct Stream : ucs::ListHook<> {
    ucs::List<HeldMessage> pieces;
    std::size_t consumed = 0; ///< of the first piece
    std::size_t available = 0;
    ucs::List<Request, InQueue> receives;
    Endpoint* endpoint = nullptr;
};

/// The streams to and from one peer. They share one window of credit, apart from that of tagged
/// messages, so that neither can hold the other up.
struct PeerState final : PeerProtocol {
    static constexpr ProtocolId id = ProtocolId::stream;

    void on_retired(Peer& peer) noexcept override;
    void take_over(Peer& stand_in) noexcept override;
    void on_endpoint_opened(Endpoint& endpoint) noexcept override;
    void on_endpoint_closed(Peer& peer, std::uint32_t ordinal) noexcept override;

    std::map<std::uint32_t, Stream> by_ordinal;
    std::size_t available = 0; ///< bytes, in all of them
    std::size_t waiting_receives = 0;
    std::int64_t owed = 0;                ///< credit, to the peer
    std::int64_t credit = credit::window; ///< from the peer
};

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::stream;

    ucs::List<Stream> ready;
};

inline PeerState& state_of(const Peer& peer) noexcept {
    return peer.state<PeerState>();
}

} // namespace weft::ucp::stream
