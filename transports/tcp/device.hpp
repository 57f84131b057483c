#pragma once

#include "transports/tcp/wire.hpp"
#include "ucs/net/interfaces.hpp"
#include "uct/port.hpp"

namespace weft::tcp {

/// One way to a remote port.
struct Route {
    ucs::net::SocketAddress from;
    ucs::net::SocketAddress to;
    uct::Reach reach;
};

/// A network interface, and what it can reach. It is immutable.
class Device {
public:
    /// `all` is every interface of this network namespace, in use or not.
    Device(ucs::net::Interface interface, std::span<const ucs::net::Interface> all);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;

    const uct::Attributes& attributes() const noexcept { return attributes_; }

    /// Its first address in each family; one of them may be none.
    std::array<ucs::net::SocketAddress, 2> own_addresses() const noexcept;

    /// A port's address, with new random parts and no doors yet.
    PortAddress make_address() const noexcept;

    /// The route in each family, the better first.
    std::array<Route, 2> routes_to(const PortAddress& remote) const noexcept;

    /// The attributes of a channel to a device of that speed.
    uct::Attributes attributes_with(std::uint64_t remote_megabits) const noexcept;

private:
    uct::Reach judge(const PortAddress& remote, Route& route) const noexcept;

    ucs::net::Interface interface_;
    std::vector<ucs::net::SocketAddress> host_addresses_;
    Stack stack_;
    std::uint32_t megabits_;
    uct::Attributes attributes_;
};

} // namespace weft::tcp
