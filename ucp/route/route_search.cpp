#include "ucp/route/route_search.hpp"

#include "ucp/route/paths.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

// A handshake takes well under this. One that is still going may be lost in a firewall, so the
// next route joins the race.
constexpr ucs::Duration head_start = std::chrono::milliseconds(100);

// A device's handshake makes queues, which is slow while many peers call at once, and a slower
// transport would win meanwhile. So for a while only other devices may join.
constexpr ucs::Duration device_head_start = std::chrono::milliseconds(500);
constexpr ucs::Duration device_only_period = std::chrono::seconds(2);

// The pause between renewals doubles this often. A route that has never worked seldom begins to.
constexpr unsigned doublings_after_a_loss = 2;
constexpr unsigned doublings_otherwise = 6;

// Hosts with many adapters have too many routes to try them all at once.
constexpr unsigned overlapping_routes_per_round = 2;

} // namespace

RouteSearch::RouteSearch(Paths& paths, const Address& address)
    : paths_(paths), address_(address.pack()) {
    address_.shrink_to_fit();
    renew(address);
}

std::vector<Route> RouteSearch::find_routes(const Address& peer,
                                            std::vector<uct::Refusal>& refused) const {
    const LocalEnd& local = paths_.local();
    return local.ports.routes_to(peer, local.worker_id < peer.worker, refused);
}

void RouteSearch::renew(const Address& peer) {
    std::vector<uct::Refusal> refused;
    std::vector<Route> routes = find_routes(peer, refused);
    for (const Route& old : routes_) {
        if (old.channel == nullptr)
            continue;
        const auto same = std::ranges::find_if(routes, [&](const Route& route) {
            return route.local == old.local && route.remote == old.remote;
        });
        if (same != routes.end())
            same->channel = old.channel;
    }
    routes_ = std::move(routes);
    failures_.clear();
    rails_open_ = false;
}

bool RouteSearch::try_next(double max_latency) noexcept {
    try {
        for (Route& route : routes_)
            if (route.channel == nullptr && route.latency <= max_latency && try_route(route))
                return true;
    } catch (const std::bad_alloc&) {
        // There is no other route, then.
    }
    return false;
}

bool RouteSearch::try_route(Route& route) {
    if (route.way == Route::Way::none)
        return false;
    try {
        uct::Channel& channel =
            paths_.local().ports.all()[route.local]->connect(address().ports[route.remote].bytes);
        if (!paths_.may_add(channel))
            throw ucs::Error(UCS_ERR_UNREACHABLE, "that port is another worker's");
        route.channel = paths_.add(channel).channel;
        return true;
    } catch (const ucs::Error& error) {
        give_up(route, error.what());
        return false;
    }
}

void RouteSearch::give_up(Route& route, std::string_view reason) {
    route.way = Route::Way::none;
    route.channel = nullptr;
    rails_open_ = false;
    const std::string label = paths_.local().ports.attributes(route.local).label();
    WEFT_LOG(diag, "{} does not reach worker {}: {}", label, ucs::quoted(address().name), reason);
    failures_.push_back({label, std::string(reason)});
}

void RouteSearch::race() noexcept {
    const ucs::Time now = ucs::now();
    const uct::Attributes& lane = paths_.lane().attributes();
    race_began_ = std::min(race_began_, now);
    const bool devices_only =
        lane.setup == uct::Setup::device_handshake && now - race_began_ < device_only_period;
    if (now >= next_attempt_)
        try_next(devices_only ? lane.latency : any_latency);
    if (now >= next_attempt_ || next_attempt_ == ucs::never)
        next_attempt_ = now + (devices_only ? device_head_start : head_start);
}

void RouteSearch::forget(const uct::Channel& channel, ucs::Status status) noexcept {
    const bool had_connected = !uct::is_connecting(channel);
    if (had_connected) {
        has_lost_channel_ = true;
        rails_open_ = false;
        next_round_ = {};
        rounds_ = looks_ = 0;
    }
    const auto route = std::ranges::find(routes_, &channel, &Route::channel);
    if (route == routes_.end())
        return;
    route->channel = nullptr;
    if (had_connected || paths_.is_closed())
        return;
    try {
        const std::string_view reason = channel.capabilities().connection->failure_reason();
        give_up(*route, reason.empty() ? ucs_status_string(status) : reason);
    } catch (const std::bad_alloc&) {
        // Only the explanation is lost.
    }
}

std::string RouteSearch::explain_unreachable() const {
    // The refusals at the start are not kept for every peer, but found again.
    const Ports& ports = paths_.local().ports;
    std::vector<uct::Refusal> refused;
    const Address peer = address();
    ports.connect_at_once(peer, refused);
    find_routes(peer, refused);
    refused.insert(refused.end(), failures_.begin(), failures_.end());
    return ports.explain_unreachable(peer, std::move(refused));
}

std::optional<std::size_t> RouteSearch::find_lane_route() {
    const uct::Channel* lane = &paths_.lane();
    if (const auto known = std::ranges::find(routes_, lane, &Route::channel);
        known != routes_.end())
        return known - routes_.begin();
    // The peer made the lane. Of the routes from its device, it is the one that connects to it.
    const std::string device = lane->attributes().label();
    for (std::size_t i = 0; i < routes_.size(); ++i) {
        Route& route = routes_[i];
        if (route.way > Route::Way::last_resort &&
            paths_.local().ports.attributes(route.local).label() == device && try_route(route) &&
            route.channel == lane)
            return i;
    }
    return std::nullopt;
}

void RouteSearch::open_rails() noexcept {
    if (std::exchange(rails_open_, true))
        return;
    try {
        if (const std::optional<std::size_t> lane = find_lane_route())
            for (const std::size_t rail : choose_rails(routes_, *lane, paths_.max_rails()))
                try_route(routes_[rail]);
    } catch (const std::bad_alloc&) {
        // The lane carries it all.
    }
}

bool RouteSearch::recovers(const Route& route) const noexcept {
    return paths_.local().ports.attributes(route.local).recovers;
}

bool RouteSearch::shares_a_port_in_use(const Route& route) const noexcept {
    return std::ranges::any_of(routes_, [&](const Route& other) {
        return other.channel != nullptr &&
               (other.local == route.local || other.remote == route.remote);
    });
}

void RouteSearch::open_alternatives(ucs::Time now, ucs::Duration interval) noexcept {
    if (now < next_round_)
        return;
    next_round_ = now + interval;
    try {
        renew(address());
        bool has_any = false;
        for (Route& route : routes_)
            if (recovers(route) && route.way > Route::Way::last_resort)
                has_any = (!shares_a_port_in_use(route) && try_route(route)) ||
                          route.channel != nullptr || has_any;
        // Each later round takes its turn at the remaining routes.
        if (rounds_++ == 0 && has_any)
            return;
        for (unsigned seen = 0, added = 0;
             seen < routes_.size() && added < overlapping_routes_per_round; ++seen) {
            Route& route =
                routes_[(seen + rounds_ * overlapping_routes_per_round) % routes_.size()];
            added += route.channel == nullptr && recovers(route) && try_route(route) ? 1 : 0;
        }
    } catch (const std::bad_alloc&) {
        // The next round tries again.
    }
}

void RouteSearch::look_again(ucs::Time now, ucs::Duration interval) noexcept {
    rounds_ = 0;
    last_look_ = std::min(last_look_, now);
    if (now - last_look_ < interval * (1U << looks_))
        return;
    last_look_ = now;
    looks_ += looks_ < (has_lost_channel_ ? doublings_after_a_loss : doublings_otherwise) ? 1 : 0;
    try {
        renew(address());
        for (Route& route : routes_)
            if (recovers(route) && route.way > Route::Way::last_resort &&
                is_better(route.latency, route.bandwidth, paths_.lane().attributes()) &&
                (route.channel != nullptr || (!shares_a_port_in_use(route) && try_route(route))))
                paths_.greet(*route.channel);
    } catch (const std::bad_alloc&) {
        // The lane stays.
    }
}

} // namespace weft::ucp
