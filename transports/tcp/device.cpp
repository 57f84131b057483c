#include "transports/tcp/device.hpp"

#include "ucs/host.hpp"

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

} // namespace

Device::Device(ucs::net::Interface interface, std::span<const ucs::net::Interface> all)
    : interface_(std::move(interface)), stack_{ucs::boot_id(), ucs::namespace_id("net")},
      megabits_(speed_of(interface_)), attributes_(attributes_with(megabits_)) {
    for (const ucs::net::Interface& other : all)
        for (const ucs::net::Subnet& subnet : other.subnets)
            host_addresses_.push_back(subnet.address);
}

uct::Attributes Device::attributes_with(std::uint64_t remote_megabits) const noexcept {
    const auto megabits = std::clamp<std::uint64_t>(remote_megabits, 1, megabits_);
    return {
        .transport = "tcp",
        .device = interface_.name,
        .on_host = interface_.loopback,
        .dials = true,
        .latency = interface_.loopback ? 5e-6 : 15e-6,
        .bandwidth = static_cast<double>(megabits) * 1e6 / 8,
        .max_payload = Frame::max_payload,
        .least_fragment = Frame::max_payload,
        .buffers = true,
        .gathers = true,
    };
}

std::array<SocketAddress, 2> Device::own_addresses() const noexcept {
    std::array<SocketAddress, 2> first;
    for (const ucs::net::Subnet& subnet : interface_.subnets)
        if (SocketAddress& slot = first[subnet.address.family() == AF_INET ? 0 : 1]; !slot)
            slot = subnet.address;
    return first;
}

PortAddress Device::make_address() const noexcept {
    return {.id = PortId{ucs::random_id()},
            .countersign = ucs::random_id(),
            .secret = {ucs::random_id(), ucs::random_id()},
            .stack = stack_,
            .megabits = megabits_,
            .loopback = interface_.loopback};
}

std::array<Route, 2> Device::routes_to(const PortAddress& remote) const noexcept {
    const std::array<SocketAddress, 2> own = own_addresses();
    std::array<Route, 2> routes;
    for (std::size_t i = 0; i < routes.size(); ++i) {
        routes[i] = {own[i], remote.doors[i].address()};
        routes[i].reach = judge(remote, routes[i]);
        routes[i].reach.bandwidth = attributes_with(remote.megabits).bandwidth;
    }
    const auto merit = [](const Route& route) {
        return std::pair(route.reach.way, route.from && route.to);
    };
    if (merit(routes[1]) > merit(routes[0]))
        std::swap(routes[0], routes[1]);
    return routes;
}

uct::Reach Device::judge(const PortAddress& remote, Route& route) const noexcept {
    const auto refuse = [](const char* obstacle) { return uct::Reach{Way::none, 0, obstacle}; };
    // Without /proc, nothing is known; the handshake will tell.
    const bool known = stack_.boot != 0 && remote.stack.boot != 0;
    const bool same_host = remote.stack == stack_;
    if (interface_.loopback && known && !same_host)
        return refuse("the peer is on another host, or in another network namespace");
    if (interface_.loopback != (remote.loopback != 0))
        return refuse("loopback reaches only loopback");
    if (!route.from || route.from.family() != route.to.family())
        return refuse("one side has only IPv4, and the other only IPv6");
    if (interface_.loopback)
        return {Way::direct};

    const auto is_target = [&](const SocketAddress& own) { return own.same_ip(route.to); };
    if (std::ranges::any_of(host_addresses_, is_target))
        return same_host || !known ? uct::Reach{Way::detour}
                                   : refuse("this host has the same address as the peer's");
    for (const ucs::net::Subnet& subnet : interface_.subnets) {
        if (subnet.contains(route.to)) {
            route.from = subnet.address;
            return {Way::direct};
        }
    }
    const SocketAddress source = ucs::net::route_source(route.to);
    for (const ucs::net::Subnet& subnet : interface_.subnets) {
        if (subnet.address.same_ip(source)) {
            route.from = source;
            return {Way::routed};
        }
    }
    // The usual route leaves by another interface, but there may be one for this source.
    return ucs::net::route_source(route.to, route.from) ? uct::Reach{Way::detour}
                                                        : refuse("there is no route to the peer");
}

} // namespace weft::tcp
