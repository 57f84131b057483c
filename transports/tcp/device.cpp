#include "transports/tcp/device.hpp"

#include "ucs/host.hpp"

#include <list>

namespace weft::tcp {

namespace {

using ucs::net::SocketAddress;
using Way = uct::Reach::Way;

// Loopback is as fast as a core copies. A link that hides its speed is usually a virtual one.
constexpr std::uint32_t loopback_megabits = 40'000;
constexpr std::uint32_t unknown_megabits = 1'000;

std::uint32_t speed_of(const ucs::net::Interface& interface) noexcept {
    if (interface.loopback)
        return loopback_megabits;
    const std::uint32_t reported = ucs::net::link_speed(interface.name);
    return reported != 0 ? reported : unknown_megabits;
}

/// The addresses that a peer is likeliest to reach: one of each family, then one of each other
/// subnet, then the rest. An address that is alone in its subnet is often a service's, and a
/// link-local one is often the same on every host.
std::vector<SocketAddress> choose_addresses(std::span<const ucs::net::Subnet> all,
                                            std::size_t limit) {
    std::vector<SocketAddress> chosen;
    const auto rank = [](const ucs::net::Subnet& subnet) {
        const SocketAddress& address = subnet.address;
        return std::tuple(address.is_link_local(), address.family() != AF_INET,
                          subnet.prefix == 8 * address.ip().size());
    };
    // Clang warns of a deprecated call inside libstdc++ 12's `stable_sort`. A list's sort is
    // stable.
    std::list<ucs::net::Subnet> subnets(all.begin(), all.end());
    subnets.sort([&](const auto& one, const auto& other) { return rank(one) < rank(other); });
    const auto take_unless = [&](auto is_covered_by) {
        for (const ucs::net::Subnet& subnet : subnets)
            if (chosen.size() < limit &&
                std::ranges::none_of(chosen, [&](const SocketAddress& other) {
                    return is_covered_by(subnet, other);
                }))
                chosen.push_back(subnet.address);
    };
    take_unless(
        [](auto& subnet, auto& other) { return subnet.address.family() == other.family(); });
    take_unless([](auto& subnet, auto& other) { return subnet.contains(other); });
    take_unless([](auto& subnet, auto& other) { return subnet.address.same_ip(other); });
    return chosen;
}

bool listens_at(const PortAddress& port, const SocketAddress& address) noexcept {
    return std::ranges::any_of(port.open_listeners(), [&](const ListenAddress& listener) {
        return listener.address().same_ip(address);
    });
}

uct::Attributes attributes_for(std::string_view device, uct::Scope scope, double latency,
                               std::uint64_t megabits) noexcept {
    return {
        .transport = "tcp",
        .device = device,
        .scope = scope,
        .setup = uct::Setup::handshake,
        .latency = latency,
        .bandwidth = static_cast<double>(megabits) * 1e6 / 8,
        .max_payload = Frame::max_payload,
        .least_fragment = Frame::max_payload,
        .durability = uct::Durability::when_transmitted,
        .recovers = true,
        .gathers = true,
        .adopts_sockets = true,
    };
}

uct::Reach refuse(const char* obstacle) noexcept {
    return {Way::none, 0, obstacle};
}

} // namespace

Device::Device(ucs::net::Interface interface, std::span<const ucs::net::Interface> all,
               std::size_t listeners)
    : interface_(std::move(interface)),
      own_addresses_(choose_addresses(interface_.subnets, listeners)), stack_{ucs::boot_id(),
                                                                              ucs::namespace_id(
                                                                                  "net")},
      megabits_(interface_.running ? speed_of(interface_) : 0),
      attributes_(attributes_with(megabits_)) {
    for (const ucs::net::Interface& other : all)
        for (const ucs::net::Subnet& subnet : other.subnets)
            host_addresses_.push_back(subnet.address);
}

std::uint32_t Device::megabits() const noexcept {
    if (megabits_ == 0 && is_running())
        megabits_ = speed_of(interface_);
    return megabits_;
}

bool Device::shares_subnet_with(const SocketAddress& address) const noexcept {
    return std::ranges::any_of(interface_.subnets, [&](const ucs::net::Subnet& subnet) {
        return subnet.contains(address);
    });
}

uct::Attributes Device::attributes_with(std::uint64_t remote_megabits) const noexcept {
    const std::uint64_t own = megabits();
    const std::uint64_t known = own != 0 && remote_megabits != 0 ? std::min(own, remote_megabits)
                                                                 : std::max(own, remote_megabits);
    const std::uint64_t speed = known != 0 ? known : unknown_megabits;
    return interface_.loopback ? attributes_for(interface_.name, uct::Scope::host, 5e-6, speed)
                               : attributes_for(interface_.name, uct::Scope::network, 15e-6, speed);
}

uct::Attributes Device::attributes_of_adopted() noexcept {
    return attributes_for("listener", uct::Scope::network, 30e-6, unknown_megabits);
}

PortAddress Device::make_address() const noexcept {
    return {.id = PortId{ucs::random_id()},
            .response = ucs::random_id(),
            .secret = {ucs::random_id(), ucs::random_id()},
            .stack = stack_,
            .megabits = megabits(),
            .loopback = interface_.loopback};
}

Routes Device::routes_to(const PortAddress& remote) const noexcept {
    return rank_routes(remote, Evidence::routing_table);
}

Route Device::best_route_to(const PortAddress& remote) const noexcept {
    const Route best = rank_routes(remote, Evidence::addresses).front();
    return best.reach.way == Way::direct ? best : routes_to(remote).front();
}

Routes Device::rank_routes(const PortAddress& remote, Evidence evidence) const noexcept {
    const auto merit = [](const Route& route) {
        return std::pair(route.reach.way, route.from && route.to);
    };
    Routes routes;
    const std::uint32_t own_megabits = megabits();
    routes.fill({.reach = refuse("its TCP address is malformed")});
    auto* end = routes.begin();
    for (const ListenAddress& listener : remote.open_listeners()) {
        Route& route = *end;
        route.to = listener.address();
        if (const auto own =
                std::ranges::find(own_addresses_, route.to.family(), &SocketAddress::family);
            own != own_addresses_.end())
            route.from = *own;
        route.reach = judge(remote, route, evidence);
        if (own_megabits == 0)
            route.reach.way = std::min(route.reach.way, Way::last_resort);
        route.reach.bandwidth = attributes_with(remote.megabits).bandwidth;
        std::rotate(
            std::ranges::upper_bound(routes.begin(), end, merit(route), std::greater(), merit), end,
            end + 1);
        ++end;
    }
    return routes;
}

uct::Reach Device::judge(const PortAddress& remote, Route& route,
                         Evidence evidence) const noexcept {
    // Without /proc, nothing is known; the handshake will tell.
    const bool known = stack_.boot != 0 && remote.stack.boot != 0;
    const bool same_host = remote.stack == stack_;
    if (interface_.loopback && known && !same_host)
        return refuse("the peer is on another host, or in another network namespace");
    if (interface_.loopback != (remote.loopback != 0))
        return refuse(interface_.loopback
                          ? "loopback reaches only loopback"
                          : "the peer offers only loopback; check its WEFT_NET_DEVICES");
    if (!route.from)
        return refuse("one side has only IPv4, and the other only IPv6");
    if (interface_.loopback)
        return {Way::direct};

    const auto is_target = [&](const SocketAddress& own) { return own.same_ip(route.to); };
    if (std::ranges::any_of(host_addresses_, is_target))
        return same_host || !known ? uct::Reach{Way::last_resort}
                                   : refuse("this host has the same address as the peer's");
    // Every link has the link-local subnet, so sharing it says little if the peer has any other.
    const bool doubtful =
        route.to.is_link_local() && !remote.listeners[0].address().is_link_local();
    for (const ucs::net::Subnet& subnet : interface_.subnets) {
        // The peer would keep its answers to an address that it has too.
        if (subnet.contains(route.to) && !listens_at(remote, subnet.address)) {
            route.from = subnet.address;
            return {doubtful ? Way::last_resort : Way::direct};
        }
    }
    if (evidence == Evidence::addresses)
        return {Way::none};
    if (megabits_ == 0)
        return refuse("it is down; bring it up with `ip link set`, and check its cable");
    const uct::Reach reach = ask_routing_table(route);
    return {route.to.is_link_local() ? std::min(reach.way, Way::last_resort) : reach.way, 0,
            reach.obstacle};
}

uct::Reach Device::ask_routing_table(Route& route) const noexcept {
    const std::optional<SocketAddress> source = ucs::net::route_source(route.to);
    for (const ucs::net::Subnet& subnet : interface_.subnets) {
        if (source && subnet.address.same_ip(*source)) {
            route.from = *source;
            return {Way::routed};
        }
    }
    // The usual route leaves by another interface, but there may be one for this source. If a
    // shortage hides the answer, connecting will tell.
    const std::optional<SocketAddress> bound = ucs::net::route_source(route.to, route.from);
    return !bound || *bound ? uct::Reach{Way::last_resort}
                            : refuse("there is no route to the peer");
}

} // namespace weft::tcp
