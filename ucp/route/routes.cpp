#include "ucp/route/routes.hpp"

#include <algorithm>
#include <tuple>

namespace weft::ucp {

void rank_routes(std::span<Route> routes, bool leads) {
    std::ranges::sort(routes, {}, [leads](const Route& route) {
        return std::tuple(route.way == Route::Way::last_resort, route.latency, -route.bandwidth,
                          route.way != Route::Way::direct, route.distance,
                          leads ? route.local : route.remote, leads ? route.remote : route.local);
    });
}

std::vector<std::size_t> choose_rails(std::span<const Route> routes, std::size_t first,
                                      std::size_t limit) {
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
                (!best || route.bandwidth > routes[*best].bandwidth))
                best = i;
        }
        if (!best)
            break;
        rails.push_back(*best);
    }
    return rails;
}

} // namespace weft::ucp
