#pragma once

#include "ucp/route/ports.hpp"

#include <limits>

namespace weft::ucp {

class Paths;

/// The routes to a peer that has to be connected to, and which of them to try when. Its `Paths` own
/// it. It adds channels to those, and leaves it to them to greet.
///
/// Whether a network route works is known only after connecting. So the routes are tried from the
/// best down, the next one as soon as one fails or is slow. A route that fails is given up until
/// the routes are next renewed.
class RouteSearch {
public:
    static constexpr double any_latency = std::numeric_limits<double>::max();

    /// Throws `std::bad_alloc`.
    RouteSearch(Paths& paths, const Address& address);

    /// Throws `std::bad_alloc`.
    Address address() const { return Address::unpack(ucs::Bytes(address_)); }

    /// Adds the channel for the best route that is left. False if there is none.
    bool try_next(double max_latency = any_latency) noexcept;

    /// While the lane is connecting: adds attempts as time passes.
    void race() noexcept;

    /// Adds the rails that go with the lane.
    void open_rails() noexcept;

    /// While no channel is known to work: adds some that avoid the devices in use, at once and then
    /// every `interval`.
    void open_alternatives(ucs::Time now, ucs::Duration interval) noexcept;

    /// While the lane works: renews the routes at pauses that double from `interval`, and adds the
    /// channel for one that is better than the lane.
    void look_again(ucs::Time now, ucs::Duration interval) noexcept;

    /// A channel has failed.
    void forget(const uct::Channel& channel, ucs::Status status) noexcept;

    /// Once every attempt has failed. Throws `std::bad_alloc`.
    std::string explain_unreachable() const;

private:
    std::vector<Route> find_routes(const Address& peer, std::vector<uct::Refusal>& refused) const;
    void renew(const Address& peer);
    bool try_route(Route& route);
    void give_up(Route& route, std::string_view reason);
    std::optional<std::size_t> find_lane_route();
    bool recovers(const Route& route) const noexcept;
    bool shares_a_port_in_use(const Route& route) const noexcept;

    Paths& paths_;
    std::vector<std::byte> address_; ///< packed, which is far smaller
    std::vector<Route> routes_;
    std::vector<uct::Refusal> failures_;
    ucs::Time race_began_ = ucs::never;
    ucs::Time next_attempt_ = ucs::never;
    ucs::Time next_round_{};           ///< of `open_alternatives`
    ucs::Time last_look_ = ucs::never; ///< of `look_again`
    std::uint8_t rounds_ = 0;
    std::uint8_t looks_ = 0;
    bool has_lost_channel_ = false;
    bool rails_open_ = false;
};

/// Whether a lane should be left for a channel of that latency and bandwidth.
inline bool is_better(double latency, double bandwidth, const uct::Attributes& lane) noexcept {
    return latency < lane.latency || (latency == lane.latency && bandwidth >= 2 * lane.bandwidth);
}

} // namespace weft::ucp
