#include "ucp/core/peers.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucs/log.hpp"

#include <algorithm>

namespace weft::ucp {

namespace {

// A peer that has been given up may not know it yet, and connect again to go on.
constexpr std::size_t most_ended_sessions = 256;

} // namespace

Peers::~Peers() {
    while (Endpoint* endpoint = endpoints_.first())
        delete endpoint;
}

void Peers::check_open() const {
    if (shut_down_)
        throw ucs::Error(UCS_ERR_CANCELED, "the worker is being destroyed");
}

Peer& Peers::add_peer(std::uint64_t worker_id) {
    return *by_worker_id_.emplace(worker_id, worker_.make_peer(worker_id, {})).first->second;
}

Peer& Peers::reach(const Address& address, LastResort* last_resort) {
    check_open();
    if (address.worker == Peer::no_id)
        throw ucs::Error(UCS_ERR_INVALID_ADDR, "the address names no worker; it is damaged");
    const Ports& ports = worker_.ports;
    std::vector<uct::Refusal> refused;
    if (const auto known = by_worker_id_.find(address.worker); known != by_worker_id_.end()) {
        Peer& peer = *known->second;
        if (peer.status() != UCS_OK)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "the connection to worker {} has failed: {}",
                             ucs::quoted(address.name), ucs_status_string(peer.status()));
        if (peer.lane.plan().attributes.needs_handshake() && peer.lane.paths.search() == nullptr)
            peer.lane.paths.set_routes(address);
        return peer;
    }

    uct::Channel* channel = ports.connect_at_once(address, refused);
    if (channel != nullptr && channel->user != nullptr)
        return *static_cast<Peer*>(channel->user);
    Peer& peer = add_peer(address.worker);
    try {
        if (channel != nullptr)
            peer.lane.paths.add(*channel);
        else if (RouteSearch& search = peer.lane.paths.set_routes(address);
                 !search.try_next() &&
                 (last_resort == nullptr || !peer.lane.fall_back_on(*last_resort)))
            throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", search.explain_unreachable());
        peer.lane.use(*peer.lane.paths.all().front().channel);
    } catch (...) {
        peer.lane.paths.disown();
        by_worker_id_.erase(address.worker);
        throw;
    }
    refuse_if_banned(peer);
    return peer;
}

void Peers::refuse_if_banned(Peer& peer) const noexcept {
    if (worker_.context().is_banned(peer.id()))
        peer.revoke(UCS_ERR_REJECTED);
}

Endpoint& Peers::open(const Address& address, EndpointOptions options) {
    Peer& peer = reach(address);
    if (options.name.empty())
        options.name = address.name;
    const bool with_another = options.no_loopback && address.worker == worker_.id();
    Endpoint& endpoint = add_endpoint(peer, next_pairing(peer, with_another), std::move(options));
    // Only a connection tells of an idle peer's death.
    if (peer.is_guarded() && peer.lane.plan().attributes.needs_handshake())
        peer.lane.connect_now();
    WEFT_LOG(debug, "endpoint {} to {} over {}", endpoint.ordinal(), peer.describe(),
             peer.lane.plan().attributes.label());
    return endpoint;
}

Pairing Peers::next_pairing(Peer& peer, bool with_another) noexcept {
    if (with_another && awaited_twin_)
        return *std::exchange(awaited_twin_, std::nullopt);
    if (with_another) {
        awaited_twin_ = {next_unique_ordinal(), next_unique_ordinal()};
        return {awaited_twin_->partner, awaited_twin_->ordinal};
    }
    const std::uint32_t ordinal = peer.take_ordinal();
    return {ordinal, ordinal};
}

std::uint32_t Peers::next_unique_ordinal() noexcept {
    do {
        if (++last_unique_ordinal_ == Endpoint::reply_ordinal) {
            last_unique_ordinal_ = Endpoint::first_unique_ordinal;
            ordinals_wrapped_ = true;
        }
    } while (ordinals_wrapped_ && is_taken(last_unique_ordinal_));
    return last_unique_ordinal_;
}

bool Peers::is_taken(std::uint32_t ordinal) noexcept {
    for (const Endpoint& open : endpoints_)
        if (open.ordinal() == ordinal)
            return true;
    return false;
}

Endpoint& Peers::open_unintroduced(std::string description, const SocketEnds& ends,
                                   EndpointOptions options) {
    check_open();
    const auto stand_in = worker_.make_peer(Peer::no_id, std::move(description));
    if (options.name.empty())
        options.name = ends.remote.to_string();
    options.sockets = std::make_unique<SocketEnds>(ends);
    Endpoint& endpoint = add_endpoint(*stand_in, {next_unique_ordinal(), Endpoint::reply_ordinal},
                                      std::move(options));
    stand_in->note_unflushed(); // A flush waits for the introduction.
    return endpoint;
}

Endpoint& Peers::reply_endpoint(Peer& peer, std::uint32_t ordinal) {
    auto partner = peer.endpoints().find(ordinal);
    // A reply endpoint pairs with nothing, so an answer to it may take any endpoint.
    if (ordinal == Endpoint::reply_ordinal)
        partner = peer.endpoints().begin();
    else if (partner == peer.endpoints().end())
        partner = peer.endpoints().find(Endpoint::reply_ordinal);
    if (partner != peer.endpoints().end())
        return *partner->second;
    if (!reply_endpoints_)
        reply_endpoints_ = std::make_unique<ReplyEndpoints>(worker_);
    std::unique_ptr<Endpoint> made(
        &add_endpoint(peer, {Endpoint::reply_ordinal, Endpoint::reply_ordinal}, {.name = "reply"}));
    reply_endpoints_->add(*made);
    return *made.release();
}

void Peers::retire_reply_endpoint(Peer& peer) noexcept {
    const auto reply = peer.endpoints().find(Endpoint::reply_ordinal);
    if (reply == peer.endpoints().end())
        return;
    // A client that has changed it knows of it, and will close it.
    const EndpointOptions& options = reply->second->options();
    if (options.on_failure.cb == nullptr && options.user_data == nullptr)
        reply_endpoints_->retire(*reply->second);
}

bool Peers::awaits(const Peer& peer, std::uint32_t ordinal) const noexcept {
    return peer.endpoints().contains(ordinal) ||
           (ordinal >= peer.next_ordinal() && ordinal < Endpoint::first_unique_ordinal) ||
           (awaited_twin_ && ordinal == awaited_twin_->ordinal && peer.id() == worker_.id());
}

Endpoint& Peers::add_endpoint(Peer& peer, Pairing pairing, EndpointOptions options) {
    auto* endpoint = new Endpoint(peer.shared_from_this(), pairing, std::move(options));
    endpoints_.push_back(*endpoint);
    return *endpoint;
}

void Peers::on_hello(uct::Channel& channel, std::uint64_t worker_id, const wire::Greeting& greeting,
                     ucs::Bytes address) {
    const auto found = by_worker_id_.find(worker_id);
    Peer* const known = found != by_worker_id_.end() ? found->second.get() : nullptr;
    const Paths* paths = known != nullptr ? &known->lane.paths : nullptr;
    // Where one side has given the other up, messages in between may have been lost.
    const bool we_gave_up =
        (greeting.peer_session != 0 &&
         (paths == nullptr || paths->session() != greeting.peer_session)) ||
        std::ranges::find(ended_sessions_, greeting.session) != ended_sessions_.end();
    const bool it_gave_up = !we_gave_up && greeting.session != 0 && paths != nullptr &&
                            paths->peer_session() != 0 && paths->peer_session() != greeting.session;
    if (!we_gave_up && !it_gave_up) {
        Peer& peer = identify(channel, worker_id);
        if (channel.capabilities().recovery != nullptr)
            peer.lane.failover().on_hello(channel, greeting, address);
        return peer.lane.on_hello(channel);
    }
    if (Peer* peer = it_gave_up ? known : static_cast<Peer*>(channel.user))
        peer->condemn(UCS_ERR_CONNECTION_RESET, "one side has given up an earlier connection");
    if (uct::ConnectionControl* connection = channel.capabilities().connection)
        connection->hang_up();
}

Peer& Peers::identify(uct::Channel& channel, std::uint64_t worker_id) {
    assert(worker_id != Peer::no_id);
    if (auto* owner = static_cast<Peer*>(channel.user)) {
        refuse_if_banned(*owner);
        return *owner;
    }
    const auto known = by_worker_id_.find(worker_id);
    const bool is_new = known == by_worker_id_.end();
    Peer& peer = is_new ? add_peer(worker_id) : *known->second;
    try {
        peer.lane.paths.add(channel);
        if (is_new)
            peer.lane.use(channel);
    } catch (const std::bad_alloc&) {
        if (is_new) {
            peer.lane.paths.disown();
            by_worker_id_.erase(worker_id);
        }
        throw;
    }
    refuse_if_banned(peer);
    return peer;
}

void Peers::lose(uct::Channel& channel, Status status) noexcept {
    // A channel that has been severed has only its journal left to name its peer.
    const Journal* journal = Journal::of(channel);
    Peer* owner = journal != nullptr ? &static_cast<Failover&>(journal->watcher()).peer()
                                     : static_cast<Peer*>(channel.user);
    if (owner == nullptr)
        return;
    const std::shared_ptr<Peer> peer = owner->weak_from_this().lock();
    conclude(*peer, peer->lose(channel, status));
}

void Peers::conclude(Peer& peer, std::optional<Status> failure) noexcept {
    const bool is_gone = peer.lane.paths.all().empty() && (failure || peer.ending());
    // First, so that a handler can connect afresh.
    if (is_gone)
        forget(peer);
    if (failure || is_gone) {
        peer.fail(failure.value_or(UCS_ERR_CONNECTION_RESET));
        peer.retire();
    }
    if (is_gone)
        retire_reply_endpoint(peer);
}

void Peers::forget(Peer& peer) noexcept {
    const auto known = by_worker_id_.find(peer.id());
    if (known == by_worker_id_.end() || known->second.get() != &peer)
        return;
    by_worker_id_.erase(known);
    const std::uint64_t session = peer.lane.paths.peer_session();
    if (session == 0)
        return;
    if (ended_sessions_.size() == most_ended_sessions)
        ended_sessions_.erase(ended_sessions_.begin());
    try {
        ended_sessions_.push_back(session);
    } catch (const std::bad_alloc&) {
        // The peer's hello still shows its age, if it has ever heard ours.
    }
}

void Peers::tick(ucs::Time now) noexcept {
    ucs::List<Failover, Watched> round;
    round.splice(worker_.watched_peers);
    while (Failover* failover = round.first()) {
        worker_.watched_peers.push_back(*failover);
        const std::shared_ptr<Peer> peer = failover->peer().weak_from_this().lock();
        failover->tick(now, true);
        conclude(*peer, peer->check_failover());
    }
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
