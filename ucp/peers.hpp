#pragma once

#include "ucp/address.hpp"
#include "ucp/endpoint.hpp"

#include <unordered_map>

namespace weft::ucp {

/// A worker's peers and endpoints: who is behind each channel, and who owns what.
class Peers {
public:
    explicit Peers(Worker& worker) noexcept : worker_(worker) {}
    ~Peers();

    /// Makes the next endpoint to a worker, without that worker's help. Throws `ucs::Error`.
    Endpoint& open(const Address& address, EndpointOptions options);

    /// The endpoint that pairs with the peer's endpoint of this ordinal, or else one that stands
    /// in for it. Throws `std::bad_alloc`.
    Endpoint& reply_endpoint(Peer& peer, std::uint32_t ordinal);

    /// The peer behind a channel that has just said hello. Throws `std::bad_alloc`.
    Peer& identify(uct::Channel& channel, std::uint64_t worker_id);

    /// Fails the peer behind a channel that the transport is about to destroy.
    void lose(uct::Channel& channel, Status status) noexcept;

    /// Whether some client is waiting to hear of a peer's death.
    bool failures_matter() const noexcept;

    /// The two steps of closing down; see `Peer`.
    bool flush_acknowledgements() noexcept;
    void shut_down() noexcept;

private:
    Endpoint& add_endpoint(Peer& peer, std::uint32_t ordinal, EndpointOptions options);

    Worker& worker_;
    std::unordered_map<std::uint64_t, std::shared_ptr<Peer>> by_worker_id_;
    ucs::List<Endpoint> endpoints_;
    bool shut_down_ = false;
};

} // namespace weft::ucp
