#pragma once

#include "ucp/route/routes.hpp"
#include "ucp/wire/address.hpp"
#include "uct/inventory.hpp"

namespace weft::ucp {

/// A worker's ports, and which of them reach a peer.
class Ports {
public:
    /// Opens a port on each domain that lets it. Throws `ucs::Error` if none does.
    Ports(const uct::Inventory& inventory, uct::Receiver& receiver,
          const uct::PortOptions& options);

    /// From the lowest latency up.
    std::span<const std::unique_ptr<uct::Port>> all() const noexcept { return ports_; }
    const uct::Attributes& attributes(std::size_t port) const noexcept {
        return *attributes_[port];
    }

    /// Polls the ports that needed it at the last `review`, and returns how many things they did.
    [[gnu::always_inline]] unsigned poll() const noexcept {
        return only_polled_ != nullptr ? only_polled_->progress() : poll_each();
    }
    void review(bool busy) noexcept;

    /// What goes into the worker's address.
    std::vector<Address::Port> addresses(bool network_only) const;

    /// The channel of lowest latency that is known at once to reach the peer, if any. Both this
    /// and `routes_to` add each port that doesn't reach it to `refused`.
    uct::Channel* connect_at_once(const Address& peer, std::vector<uct::Refusal>& refused) const;

    /// The routes that have to be connected to find out, the best first.
    std::vector<Route> routes_to(const Address& peer, bool leads,
                                 std::vector<uct::Refusal>& refused) const;

    /// The message for a peer that nothing reaches, with each candidate and why it was refused.
    std::string explain_unreachable(const Address& peer, std::vector<uct::Refusal> refused) const;

    /// A port that has `uct::Port::adopt`, or null.
    uct::Port* find_adopter() const noexcept;

    /// The payload that fits one message on every port.
    std::size_t common_payload() const noexcept;

private:
    unsigned poll_each() const noexcept;
    unsigned count_adapters(std::string_view transport) const noexcept;

    uct::Port* only_polled_ = nullptr; ///< null unless `polled_` has exactly one
    std::vector<uct::Port*> polled_;   ///< never reallocated
    std::vector<std::unique_ptr<uct::Port>> ports_;
    std::vector<const uct::Attributes*> attributes_; ///< parallel to `ports_`
    std::vector<Placement> placements_; ///< likewise; fixed, as peers rank routes by them too
    std::vector<uct::Refusal> refusals_;
};

/// `a: reason. b, c: reason`, with transports that share a reason named together.
std::string explain(std::span<const uct::Refusal> refusals);

} // namespace weft::ucp
