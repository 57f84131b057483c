#include "ucp/route/routes.hpp"

#include <algorithm>
#include <tuple>

namespace weft::ucp {

namespace {

/// What the transports can tell of a route. Less is better.
auto quality_of(const Route& route) noexcept {
    return std::tuple(route.way == Route::Way::last_resort, route.latency, -route.bandwidth,
                      route.way != Route::Way::direct);
}

} // namespace

void rank_routes(std::span<Route> routes, bool leads) {
    std::ranges::sort(routes, {}, [leads](const Route& route) {
        const Placement& leader = leads ? route.here : route.there;
        const Placement& follower = leads ? route.there : route.here;
        return std::tuple(quality_of(route), route.distance(), route.crosses, leader.distance,
                          leader.turn, follower.turn, leads ? route.local : route.remote,
                          leads ? route.remote : route.local);
    });
    if (routes.empty() || !routes.front().crosses)
        return;
    // On a rail-only fabric, no crossing route works, and trying each in turn would take seconds.
    const auto straight = std::ranges::find(routes, false, &Route::crosses);
    if (straight != routes.end() && quality_of(*straight) == quality_of(routes.front()))
        std::rotate(routes.begin() + 1, straight, straight + 1);
}

std::vector<std::size_t> choose_rails(std::span<const Route> routes, std::size_t first,
                                      std::size_t limit) {
    // Only a lane that crosses shows that the fabric allows it.
    const auto cost = [&](const Route& route) {
        return std::tuple(-route.bandwidth, route.way != Route::Way::direct,
                          route.crosses && !routes[first].crosses, route.distance());
    };
    std::vector<std::size_t> rails{first};
    while (rails.size() < limit) {
        std::optional<std::size_t> best;
        for (std::size_t i = 0; i < routes.size(); ++i) {
            const Route& route = routes[i];
            const auto overlaps = [&](std::size_t rail) {
                return routes[rail].local == route.local || routes[rail].remote == route.remote;
            };
            if (route.way > Route::Way::last_resort && std::ranges::none_of(rails, overlaps) &&
                route.transport == routes[first].transport &&
                is_useful_rail(route.bandwidth, routes[first].bandwidth) &&
                (!best || cost(route) < cost(routes[*best])))
                best = i;
        }
        if (!best)
            break;
        rails.push_back(*best);
    }
    return rails;
}

} // namespace weft::ucp
