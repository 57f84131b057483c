#include "ucs/net/interfaces.hpp"

#include "ucs/fd.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>

namespace weft::ucs::net {

namespace {

std::optional<Subnet> subnet_of(const ifaddrs& entry) {
    const auto address = SocketAddress::from(entry.ifa_addr, sizeof(sockaddr_in6));
    const auto mask = SocketAddress::from(entry.ifa_netmask, sizeof(sockaddr_in6));
    if (!address || !mask || (address->family() == AF_INET6 && address->is_link_local()))
        return std::nullopt;
    Subnet subnet{*address, 0, entry.ifa_name};
    for (const std::byte part : mask->ip())
        subnet.prefix += std::popcount(static_cast<unsigned char>(part));
    return subnet;
}

Fd datagram_socket(int family) noexcept {
    return Fd(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

ifreq request_for(const std::string& interface) noexcept {
    ifreq request{};
    interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
    return request;
}

} // namespace

std::vector<Interface> list_interfaces() {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0)
        throw descriptor_error("listing the network interfaces", errno);
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);

    std::vector<Interface> all;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        // An alias such as eth0:1 is one more address of eth0.
        const std::string_view label = entry->ifa_name;
        const std::string_view name = label.substr(0, label.find(':'));
        auto known = std::ranges::find(all, name, &Interface::name);
        if (known == all.end())
            known = all.insert(known, {std::string(name), (entry->ifa_flags & IFF_LOOPBACK) != 0,
                                       (entry->ifa_flags & IFF_RUNNING) != 0});
        if (const std::optional<Subnet> subnet = subnet_of(*entry))
            known->subnets.push_back(*subnet);
    }
    return all;
}

bool is_running(const std::string& interface) noexcept {
    ifreq request = request_for(interface);
    return ::ioctl(datagram_socket(AF_INET).get(), SIOCGIFFLAGS, &request) != 0 ||
           (request.ifr_flags & IFF_RUNNING) != 0;
}

std::uint32_t link_speed(const std::string& interface) noexcept {
    // Not from /sys, which shows the namespace that it was mounted in.
    ethtool_cmd command{.cmd = ETHTOOL_GSET};
    ifreq request = request_for(interface);
    request.ifr_data = reinterpret_cast<char*>(&command);
    if (::ioctl(datagram_socket(AF_INET).get(), SIOCETHTOOL, &request) != 0)
        return 0;
    const std::uint32_t speed = std::uint32_t{command.speed_hi} << 16 | command.speed;
    return speed == static_cast<std::uint32_t>(SPEED_UNKNOWN) ? 0 : speed;
}

std::optional<SocketAddress> route_source(const SocketAddress& destination,
                                          const SocketAddress& from) noexcept {
    const Fd socket = datagram_socket(destination.family());
    if (!socket && errno != EAFNOSUPPORT)
        return std::nullopt;
    if ((from && ::bind(socket.get(), from.with_port(0).get(), from.size()) != 0) ||
        ::connect(socket.get(), destination.get(), destination.size()) != 0)
        return errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM
                   ? std::nullopt
                   : std::optional(SocketAddress());
    return SocketAddress::local_of(socket.get()).with_port(0);
}

} // namespace weft::ucs::net
