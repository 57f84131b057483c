#pragma once

#include "ucs/net/socket_address.hpp"

#include <vector>

namespace weft::ucs::net {

struct Subnet {
    SocketAddress address; ///< this host's
    unsigned prefix = 0;
    std::string label; ///< the interface's name, or an alias such as eth0:1

    bool contains(const SocketAddress& other) const noexcept {
        return address.shares_prefix(other, prefix);
    }
};

struct Interface {
    std::string name;
    bool loopback = false;
    bool running = false;        ///< it is up, and has a carrier
    std::vector<Subnet> subnets; ///< without IPv6's link-local one, which no address can name
};

/// The interfaces of this network namespace. Throws `ucs::Error`.
std::vector<Interface> list_interfaces();

/// As `Interface::running`, now. True if there is no socket to ask with.
bool is_running(const std::string& interface) noexcept;

/// The link's speed in Mb/s, or zero if its driver doesn't say.
std::uint32_t link_speed(const std::string& interface) noexcept;

/// The address that the routing table would send to `destination` from, or none if there is no
/// route. With `from`, whether there is a route for that source. Sends nothing. Gives nothing at
/// all if there is no socket to ask with.
std::optional<SocketAddress> route_source(const SocketAddress& destination,
                                          const SocketAddress& from = {}) noexcept;

} // namespace weft::ucs::net
