#pragma once

#include "ucp/address.hpp"
#include "uct/inventory.hpp"

namespace weft::ucp {

/// A worker's ports, and the choice among them.
class Lanes {
public:
    /// Opens a port on each domain that lets it. Throws `ucs::Error` if none does.
    Lanes(const uct::Inventory& inventory, uct::Receiver& receiver,
          const uct::PortOptions& options);

    /// The ports, from the lowest latency up.
    std::span<const std::unique_ptr<uct::Port>> ports() const noexcept { return ports_; }

    /// What goes into the worker's address.
    std::vector<Address::Port> addresses(bool network_only) const;

    /// The channel of lowest latency that really reaches the peer. Throws `ucs::Error` with each
    /// candidate and why it was refused.
    uct::Channel& connect(const Address& peer) const;

    /// The payload that fits one message on every port.
    std::size_t common_payload() const noexcept;

private:
    std::vector<std::unique_ptr<uct::Port>> ports_;
    std::vector<const uct::Attributes*> attributes_; ///< parallel to `ports_`
    std::vector<uct::Refusal> refusals_;
};

/// `self: reason. shm: reason`, with transports that share a reason named together.
std::string explain(std::span<const uct::Refusal> refusals);

} // namespace weft::ucp
