#pragma once

#include "transports/fabric/lossy_channel.hpp"
#include "transports/verbs/ud_queue_pair.hpp"

namespace weft::verbs {

class VerbsPort;

/// What RC and UD channels share: the address handle of the peer's UD queue pair, to which they
/// post connect requests and the link's datagrams. The rules for the lock are `fabric::Channel`'s.
class VerbsChannel : public fabric::LossyChannel {
public:
    std::string describe_peer() const final;
    void expect_more() noexcept final { more_follows_ = true; }

    const PortAddress& remote() const noexcept { return remote_; }

protected:
    VerbsChannel(VerbsPort& port, const PortAddress& remote);

    VerbsPort& port() const noexcept;
    const UdQueuePair::Destination& destination() const noexcept { return destination_; }

    /// Whether `expect_more` has announced a message after the one that is being committed.
    bool take_more_follows() noexcept { return std::exchange(more_follows_, false); }

private:
    void on_handshake_begun() final;
    bool resolve_route() final;
    void transmit_request(const fabric::ConnectRequest& request) noexcept final;
    bool transmit(const fabric::LinkHeader& header, ucs::Bytes body) noexcept final;
    void note_repeats(std::uint64_t datagrams) noexcept final;

    // Whatever the path MTU, a link cuts a message up, and an RC receive buffer holds it whole.
    std::size_t longest_payload() const noexcept final { return max_payload; }

    PortAddress remote_;
    UdQueuePair::Destination destination_;
    bool more_follows_ = false; ///< only the owner touches it
};

} // namespace weft::verbs
