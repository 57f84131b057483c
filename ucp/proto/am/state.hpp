#pragma once

#include "ucp/core/held_message.hpp"
#include "ucp/core/peer.hpp"

namespace weft::ucp::am {

struct Handler {
    ucp_am_recv_callback_t callback = nullptr;
    ucp_am_callback_t legacy_callback = nullptr;
    void* argument = nullptr;
    bool keeps_data = false; ///< It must always be able to keep what it is given.
};

/// The hook puts it on `WorkerState::awaiting_turn`.
struct PeerState final : PeerProtocol, ucs::ListHook<> {
    static constexpr ProtocolId id = ProtocolId::am;

    explicit PeerState(Peer& owner) noexcept : peer(owner) {}

    void on_failing(Peer& failing) noexcept override;
    void on_retired(Peer& /*retired*/) noexcept override { unlink(); }

    Peer& peer;
    ucs::List<HeldMessage> waiting; ///< for their handlers, in order
    bool delivering = false;        ///< A handler of one of those is on the stack.
};

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::am;

    /// Whether upkeep has to call `next_turn`, and whether that has anything to deliver.
    bool is_taking_turns() const noexcept { return has_turn != nullptr; }
    bool has_work() const noexcept { return !awaiting_turn.empty(); }

    std::vector<Handler> handlers; ///< by id
    std::size_t alignment = 1;     ///< of the data that handlers see
    std::size_t max_header = 0;
    ucs::Bytes lent; ///< the transport's bytes that the running handler was given, if any

    /// The peer whose messages this progress gives to handlers of the older API; see
    /// `quirks::legacy_handlers_take_turns`. Other peers' messages are held meanwhile.
    const Peer* has_turn = nullptr;
    ucs::List<PeerState> awaiting_turn;
};

} // namespace weft::ucp::am
