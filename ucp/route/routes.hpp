#pragma once

#include "ucp/wire/address.hpp"
#include "uct/port.hpp"

#include <span>
#include <vector>

namespace weft::ucp {

/// One of our ports, and one of a peer's that it may reach.
struct Route {
    using Way = uct::Reach::Way;

    unsigned distance() const noexcept { return here.distance + there.distance; }

    double latency;
    double bandwidth;
    Way way;
    std::uint16_t local;  ///< the index of our port
    std::uint16_t remote; ///< ... and of the port in the peer's address
    std::string_view transport;
    Placement here;  ///< of our device
    Placement there; ///< ... and of the peer's
    bool crosses =
        false; ///< It joins our nth device of the transport to another than the peer's nth.
    uct::Channel* channel = nullptr; ///< while it is being tried, or in use
};

/// Puts the best route for messages first. Two workers get the same order, if exactly one of them
/// `leads`.
void rank_routes(std::span<Route> routes, bool leads);

/// Whether a lane of this speed is worth striping over beside the fastest one.
inline bool is_useful_rail(double bandwidth, double fastest) noexcept {
    return bandwidth * 10 >= fastest;
}

/// The indexes of up to `limit` routes to stripe over: `first`, then the fastest and nearest of the
/// ranked routes of its transport that share no device with those before.
std::vector<std::size_t> choose_rails(std::span<const Route> routes, std::size_t first,
                                      std::size_t limit);

} // namespace weft::ucp
