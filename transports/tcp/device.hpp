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

using Routes = std::array<Route, most_listeners>;

/// A network interface, and what it can reach. Any thread may use it. One that is down at the start
/// is a last resort until it is seen to be up, and only then has a speed of its own.
class Device {
public:
    /// `all` is every interface of this network namespace, in use or not. It listens on up to
    /// `listeners` of the interface's addresses, which is between 2 and `most_listeners`.
    Device(ucs::net::Interface interface, std::span<const ucs::net::Interface> all,
           std::size_t listeners);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;

    const uct::Attributes& attributes() const noexcept { return attributes_; }

    /// Asks the kernel.
    bool is_running() const noexcept { return ucs::net::is_running(interface_.name); }
    bool shares_subnet_with(const ucs::net::SocketAddress& address) const noexcept;

    /// The addresses that its ports listen on, the most promising first.
    std::span<const ucs::net::SocketAddress> own_addresses() const noexcept {
        return own_addresses_;
    }

    /// A port's address, with new random parts and no listeners yet.
    PortAddress make_address() const noexcept;

    /// The route to each of a port's listeners, the best first. Unusable ones come last.
    Routes routes_to(const PortAddress& remote) const noexcept;

    /// The first of `routes_to`. Where the two share a subnet, it takes no system call.
    Route best_route_to(const PortAddress& remote) const noexcept;

    /// The attributes of a channel to a device of that speed, which is zero if it is not known.
    uct::Attributes attributes_with(std::uint64_t remote_megabits) const noexcept;

    /// Those of a channel on a socket that no port has made, and that may lead through anything.
    static uct::Attributes attributes_of_adopted() noexcept;

private:
    enum class Evidence : bool { addresses, routing_table };

    /// Zero while it has never been seen up.
    std::uint32_t megabits() const noexcept;

    Routes rank_routes(const PortAddress& remote, Evidence evidence) const noexcept;
    uct::Reach judge(const PortAddress& remote, Route& route, Evidence evidence) const noexcept;
    uct::Reach ask_routing_table(Route& route) const noexcept;

    ucs::net::Interface interface_;
    std::vector<ucs::net::SocketAddress> own_addresses_;
    std::vector<ucs::net::SocketAddress> host_addresses_;
    NetStack stack_;
    mutable std::atomic<std::uint32_t> megabits_;
    uct::Attributes attributes_;
};

} // namespace weft::tcp
