#include "ucp/peers.hpp"

#include "ucp/worker.hpp"
#include "ucs/log.hpp"

#include <algorithm>

namespace weft::ucp {

Peers::~Peers() {
    while (Endpoint* endpoint = endpoints_.first())
        delete endpoint;
}

Endpoint& Peers::open(const Address& address, EndpointOptions options) {
    if (shut_down_)
        throw ucs::Error(UCS_ERR_CANCELED, "the worker is being destroyed");
    const auto known = by_worker_id_.find(address.worker);
    Peer& peer = known != by_worker_id_.end()
                     ? *known->second
                     : identify(worker_.lanes.connect(address), address.worker);
    if (peer.status() != UCS_OK)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "the connection to worker {} has failed: {}",
                         ucs::quoted(address.name), ucs_status_string(peer.status()));
    if (options.name.empty())
        options.name = address.name;
    Endpoint& endpoint = add_endpoint(peer, peer.next_ordinal, std::move(options));
    do
        peer.next_ordinal = (peer.next_ordinal + 1) % Endpoint::reply_ordinal;
    while (peer.endpoints.contains(peer.next_ordinal));
    WEFT_LOG(debug, "endpoint {} to {} over {}", endpoint.ordinal(), peer.describe(),
             peer.plan().lane.transport);
    return endpoint;
}

Endpoint& Peers::reply_endpoint(Peer& peer, std::uint32_t ordinal) {
    auto partner = peer.endpoints.find(ordinal);
    // A stand-in pairs with nothing, so an answer to it may take any endpoint.
    if (ordinal == Endpoint::reply_ordinal)
        partner = peer.endpoints.begin();
    else if (partner == peer.endpoints.end())
        partner = peer.endpoints.find(Endpoint::reply_ordinal);
    if (partner != peer.endpoints.end())
        return *partner->second;
    return add_endpoint(peer, Endpoint::reply_ordinal, {.name = "reply"});
}

Endpoint& Peers::add_endpoint(Peer& peer, std::uint32_t ordinal, EndpointOptions options) {
    auto* endpoint = new Endpoint(peer.shared_from_this(), ordinal, std::move(options));
    endpoints_.push_back(*endpoint);
    return *endpoint;
}

Peer& Peers::identify(uct::Channel& channel, std::uint64_t worker_id) {
    if (channel.user != nullptr)
        return *static_cast<Peer*>(channel.user);
    auto known = by_worker_id_.find(worker_id);
    if (known == by_worker_id_.end()) {
        auto peer = std::make_shared<Peer>(worker_, worker_id, channel);
        peer->channels.reserve(1);
        known = by_worker_id_.emplace(worker_id, std::move(peer)).first;
    }
    Peer& peer = *known->second;
    peer.channels.push_back(&channel);
    channel.user = &peer;
    return peer;
}

void Peers::lose(uct::Channel& channel, Status status) noexcept {
    if (channel.user == nullptr)
        return;
    const std::shared_ptr<Peer> peer = static_cast<Peer*>(channel.user)->weak_from_this().lock();
    std::erase(peer->channels, &channel);
    if (peer->channels.empty())
        by_worker_id_.erase(peer->id());
    peer->fail(status);
    peer->retire();
}

bool Peers::failures_matter() const noexcept {
    return std::ranges::any_of(by_worker_id_, [](const auto& entry) {
        const Peer& peer = *entry.second;
        return peer.has_requests() || (peer.guarded && !peer.endpoints.empty());
    });
}

bool Peers::flush_acknowledgements() noexcept {
    bool all_sent = true;
    for (const auto& [id, peer] : by_worker_id_)
        all_sent = peer->flush_acknowledgements() && all_sent;
    return all_sent;
}

void Peers::shut_down() noexcept {
    shut_down_ = true;
    for (const auto& [id, peer] : by_worker_id_)
        peer->shut_down();
}

} // namespace weft::ucp
