// The part of `Paths` that stripes bulk data over several channels.

#include "ucp/route/paths.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp {

namespace {

// The rails share this much of a message between them, then the next part. It keeps all of them
// moving from the start, and bounds how far the receiver jumps back and forth.
constexpr std::size_t stripe_round = ucs::MiB;
constexpr std::size_t stripe_grain = 4 * ucs::KiB;

} // namespace

std::optional<std::size_t> Paths::find_lane_route() {
    const std::vector<uct::Channel*>& channels = search_->channels;
    if (const auto known = std::ranges::find(channels, &peer_.channel()); known != channels.end())
        return known - channels.begin();
    // The peer made the lane. Of the routes from its device, it is the one that connects to it.
    const std::string device = peer_.plan().lane.label();
    for (std::size_t i = 0; i < channels.size(); ++i) {
        const Route& route = search_->directions.routes[i];
        if (route.way > Route::Way::last_resort &&
            peer_.worker().ports.attributes(route.local).label() == device && try_route(i) &&
            channels[i] == &peer_.channel())
            return i;
    }
    return std::nullopt;
}

void Paths::open_rails() noexcept {
    const unsigned limit = peer_.worker().context().settings().max_rails;
    if (limit == 1 || peer_.ending() || uct::is_connecting(peer_.channel()))
        return;
    try {
        if (search_ && !std::exchange(search_->rails_open, true))
            if (const std::optional<std::size_t> lane = find_lane_route())
                for (const std::size_t rail :
                     choose_rails(search_->directions.routes, *lane, limit))
                    try_route(rail);
    } catch (const std::bad_alloc&) {
        // The lane carries it all.
    }
    for (Path& path : paths_)
        if (path.channel->attributes().needs_handshake())
            greet(path);
}

Paths::Rails Paths::rails_beside(const uct::Channel& first) noexcept {
    open_rails();
    Rails rails;
    const auto own = std::ranges::find(paths_, &first, &Path::channel);
    if (own == paths_.end())
        return rails;
    rails.paths[rails.count++] = &*own;
    const uct::Attributes& lane = first.attributes();
    const unsigned limit = peer_.worker().context().settings().max_rails;
    for (Path& path : paths_) {
        const uct::Attributes& rail = path.channel->attributes();
        const auto same_device = [&](const Path* chosen) {
            return chosen->channel->attributes().device == rail.device;
        };
        if (rails.count == limit || rail.transport != lane.transport ||
            !is_useful_rail(rail.bandwidth, lane.bandwidth) ||
            std::ranges::any_of(rails.all(), same_device))
            continue;
        if (is_ready(path))
            rails.paths[rails.count++] = &path;
        else
            rails.more_to_come = true;
    }
    return rails;
}

Paths::Stripe Paths::next_stripe(std::size_t length, bool first) noexcept {
    const Rails rails = rails_beside(peer_.channel());
    if (first)
        for (Path& path : paths_)
            path.load = 0;
    Path* const own = rails.paths[0];
    if (rails.count <= 1)
        return {own, length};

    // A rail that connects in the middle of a message doesn't get to make up for it.
    const double round = static_cast<double>(std::min(length, stripe_round)) / rails.bandwidth();
    Path* next = *std::ranges::min_element(rails.all(), {}, &Path::load);
    next->load = std::max(next->load, own->load - round);
    const auto share = static_cast<std::size_t>(round * next->channel->attributes().bandwidth);
    return {next, ucs::align_up(share + 1, stripe_grain)};
}

} // namespace weft::ucp
