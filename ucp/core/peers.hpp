#pragma once

#include "ucp/core/reply_endpoints.hpp"
#include "ucp/wire/address.hpp"

#include <unordered_map>

namespace weft::ucp {

/// A worker's peers and endpoints: who is behind each channel, and who owns what.
class Peers {
public:
    explicit Peers(WorkerCore& worker) noexcept : worker_(worker) {}
    ~Peers();

    /// Finds or makes the peer with this address, without waiting for the remote worker. Throws
    /// `ucs::Error`.
    Peer& reach(const Address& address, LastResort* last_resort = nullptr);

    /// Makes the next endpoint to a worker. Throws `ucs::Error`.
    Endpoint& open(const Address& address, EndpointOptions options);

    /// Makes an endpoint whose peer is known only by a socket so far. It gets a stand-in, which
    /// queues whatever is posted. Throws `ucs::Error`.
    Endpoint& open_unintroduced(std::string description, const SocketEnds& ends,
                                EndpointOptions options);

    /// The endpoint that pairs with the peer's endpoint of this ordinal, or else a reply
    /// endpoint. Throws `std::bad_alloc`.
    Endpoint& reply_endpoint(Peer& peer, std::uint32_t ordinal);

    /// Null until there has been a reply endpoint.
    ReplyEndpoints* reply_endpoints() const noexcept { return reply_endpoints_.get(); }

    /// Whether our endpoint with this ordinal is open, or may still be opened.
    bool awaits(const Peer& peer, std::uint32_t ordinal) const noexcept;

    /// Gives a channel that has said hello to its peer, or hangs it up. The greeting is all zeros
    /// if the hello had none. Throws `std::bad_alloc`.
    void on_hello(uct::Channel& channel, std::uint64_t worker_id, const wire::Greeting& greeting,
                  ucs::Bytes address);

    /// Looks at the watched peers, and fails those that have no path left.
    void tick(ucs::Time now) noexcept;

    /// The transport is about to destroy a channel.
    void lose(uct::Channel& channel, Status status) noexcept;

    template <class Visit>
    void for_each(Visit&& visit) {
        for (const auto& [id, peer] : by_worker_id_)
            visit(*peer);
    }

    /// The same for the stand-ins.
    template <class Visit>
    void for_each_stand_in(Visit&& visit) {
        for (const Endpoint& endpoint : endpoints_)
            if (endpoint.peer().is_stand_in())
                visit(endpoint.peer());
    }

    /// For `~Worker`: each calls the `Peer` method of the same name on every peer.
    bool flush_acknowledgements() noexcept;
    void shut_down() noexcept;

private:
    Peer& add_peer(std::uint64_t worker_id);
    Peer& identify(uct::Channel& channel, std::uint64_t worker_id);
    void conclude(Peer& peer, std::optional<Status> failure) noexcept;
    void forget(Peer& peer) noexcept;
    Endpoint& add_endpoint(Peer& peer, Pairing pairing, EndpointOptions options);
    std::uint32_t next_unique_ordinal() noexcept;
    bool is_taken(std::uint32_t ordinal) noexcept;
    Pairing next_pairing(Peer& peer, bool with_another) noexcept;
    void check_open() const;
    void refuse_if_banned(Peer& peer) const noexcept;
    void retire_reply_endpoint(Peer& peer) noexcept;

    WorkerCore& worker_;
    std::unordered_map<std::uint64_t, std::shared_ptr<Peer>> by_worker_id_;
    std::vector<std::uint64_t> ended_sessions_; ///< of the latest peers to end, oldest first
    ucs::List<Endpoint> endpoints_;
    std::unique_ptr<ReplyEndpoints> reply_endpoints_;
    std::uint32_t last_unique_ordinal_ = Endpoint::first_unique_ordinal;
    bool ordinals_wrapped_ = false;
    std::optional<Pairing> awaited_twin_; ///< for the second of two `no_loopback` endpoints
    bool shut_down_ = false;
};

} // namespace weft::ucp
