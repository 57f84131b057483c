#pragma once

#include "uct/channel.hpp"

#include <array>
#include <cassert>

namespace weft::ucp {

class Endpoint;
class Peer;

/// The protocols that keep state of their own, from the lowest up. Each defines that state in its
/// folder's state.hpp, and only that folder and `Worker` read it.
enum class ProtocolId : std::uint8_t { eager, rendezvous, stream, rma, am, tag, connect };

/// Where each protocol's state is, for one peer or one worker. It owns none of it.
template <class Base, ProtocolId highest>
class ProtocolStates {
public:
    template <class... States>
    explicit ProtocolStates(States&... states) noexcept {
        ((std::get<static_cast<std::size_t>(States::id)>(states_) = &states), ...);
    }

    template <class State>
    State& get() const noexcept {
        assert(states_[static_cast<std::size_t>(State::id)] != nullptr);
        return *static_cast<State*>(states_[static_cast<std::size_t>(State::id)]);
    }

    /// From the highest protocol down.
    template <class Visit>
    void for_each(Visit&& visit) const noexcept {
        for (auto state = states_.rbegin(); state != states_.rend(); ++state)
            if (*state != nullptr)
                visit(**state);
    }

private:
    std::array<Base*, static_cast<std::size_t>(highest) + 1> states_{};
};

/// A protocol's state for one peer. The peer tells it of the events in its life through this
/// interface.
class PeerProtocol {
public:
    /// The peer fails or is shut down. Its requests are about to end, with its status.
    virtual void on_failing(Peer& /*peer*/) noexcept {}

    /// Its requests have ended, and its endpoints are about to be told.
    virtual void on_failed(Peer& /*peer*/) noexcept {}

    /// One of its channels is about to be destroyed.
    virtual void on_channel_lost(Peer& /*peer*/, uct::Channel& /*channel*/) noexcept {}

    /// It leaves its worker's lists for good.
    virtual void on_retired(Peer& /*peer*/) noexcept {}

    /// It gets the endpoint and the requests of a stand-in.
    virtual void take_over(Peer& /*stand_in*/) noexcept {}

    virtual void on_endpoint_opened(Endpoint& /*endpoint*/) noexcept {}
    virtual void on_endpoint_closed(Peer& /*peer*/, std::uint32_t /*ordinal*/) noexcept {}

protected:
    ~PeerProtocol() = default;
};

using PeerStates = ProtocolStates<PeerProtocol, ProtocolId::am>;
using WorkerStates = ProtocolStates<void, ProtocolId::connect>;

} // namespace weft::ucp
