#include "ucp/proto/rendezvous/choice.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rendezvous/state.hpp"

namespace weft::ucp::rendezvous {

uct::Channel* channel_to_read(Peer& peer, const Cursor& data, const wire::Offer& offer) noexcept {
    uct::Channel* channel = peer.state<PeerState>().offered_on;
    if ((offer.flags & wire::Offer::is_exposed) == 0 || channel == nullptr || data.is_packed() ||
        peer.worker().context().settings().scheme == Scheme::messages)
        return nullptr;
    if (const Paths::Path* path = peer.lane.paths.find(*channel);
        path == nullptr || path->theirs != offer.exposed_on ||
        path->state != Paths::Path::State::in_use)
        return nullptr;
    // Single copy is chosen by the lane's plan, so the offer must have come through the lane.
    if (channel->attributes().copier == uct::Copier::device
            ? data.region().is_scattered()
            : !peer.lane.plan().bulk || !peer.lane.paths.has_one_channel())
        return nullptr;
    const uct::RemoteAccess* access = channel->remote_access();
    return access != nullptr && access->usable() ? channel : nullptr;
}

std::optional<Sharing> choose_read(Peer& peer, const uct::Channel& channel, const Cursor& data,
                                   const wire::Offer& offer) noexcept {
    // A device spares both sides their copies.
    if (channel.attributes().copier == uct::Copier::device)
        return Sharing::alone;
    const Plan& plan = peer.lane.plan();
    const bool assisted =
        plan.assist && !peer.is_guarded() && (offer.flags & wire::Offer::may_assist) != 0;
    const Sharing sharing = assisted ? Sharing::assisted : Sharing::alone;
    if (plan.scheme != Scheme::automatic || plan.attributes.bulk_from == 0)
        return sharing;
    if ((offer.flags & wire::Offer::scattered) != 0 || data.region().is_scattered())
        return std::nullopt;
    // Fragments need both sides running at once.
    if (peer.worker().crowded())
        return sharing;
    PeerState& state = peer.state<PeerState>();
    const bool in_pieces =
        (offer.flags & wire::Offer::short_pieces) != 0 || has_short_pieces(data.region());
    if (!in_pieces && state.first_bytes < plan.attributes.cold_bytes) {
        state.first_bytes += std::min<std::uint64_t>(offer.length, plan.attributes.cold_bytes);
        return sharing;
    }
    // One side's single copy is slower than two pipelined copies, but both sides' is faster, once
    // the data outgrows the cache or there are enough transfers to hide the start of each. In an
    // exchange neither side has time to spare for the other.
    const WorkerState& own = peer.worker().state<WorkerState>();
    const bool in_exchange = own.open_offers != 0 || own.last_crossed;
    if (assisted && !in_exchange && (offer.flags & wire::Offer::push_is_faster) == 0 &&
        !in_pieces &&
        (offer.length >= plan.attributes.bulk_from || (offer.flags & wire::Offer::queued) != 0))
        return sharing;
    if (state.presumed_away == 0)
        return std::nullopt;
    --state.presumed_away;
    return sharing;
}

} // namespace weft::ucp::rendezvous
