#include "ucs/net/socket_address.hpp"

#include "ucs/format.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace weft::ucs::net {

namespace {

template <class Ask>
SocketAddress ask_socket(Ask ask, int socket) noexcept {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    if (ask(socket, address, &size) != 0)
        return {};
    return SocketAddress::from(address, size).value_or(SocketAddress());
}

} // namespace

SocketAddress::SocketAddress(std::span<const std::byte> ip, std::uint16_t port) noexcept {
    const bool v4 = ip.size() == sizeof v4_.sin_addr;
    v6_.sin6_family = v4 ? AF_INET : AF_INET6;
    v6_.sin6_port = htons(port);
    if (v4)
        std::memcpy(&v4_.sin_addr, ip.data(), sizeof v4_.sin_addr);
    else
        std::memcpy(&v6_.sin6_addr, ip.data(), sizeof v6_.sin6_addr);
}

std::optional<SocketAddress> SocketAddress::from(const sockaddr* address,
                                                 std::size_t size) noexcept {
    if (address == nullptr || size < sizeof(sockaddr_in))
        return std::nullopt;
    SocketAddress result;
    std::memcpy(&result.v4_, address, sizeof result.v4_);
    if (result.family() == AF_INET6 && size >= sizeof(sockaddr_in6))
        std::memcpy(&result.v6_, address, sizeof result.v6_);
    else if (result.family() != AF_INET)
        return std::nullopt;
    return result;
}

SocketAddress SocketAddress::local_of(int socket) noexcept {
    return ask_socket(::getsockname, socket);
}

SocketAddress SocketAddress::peer_of(int socket) noexcept {
    return ask_socket(::getpeername, socket);
}

void SocketAddress::copy_to(sockaddr_storage& storage) const noexcept {
    storage = {};
    std::memcpy(&storage, get(), size());
}

std::span<const std::byte> SocketAddress::ip() const noexcept {
    if (family() == AF_INET)
        return std::as_bytes(std::span(&v4_.sin_addr, 1));
    return std::as_bytes(std::span(&v6_.sin6_addr, family() == AF_INET6 ? 1 : 0));
}

SocketAddress SocketAddress::with_port(std::uint16_t port) const noexcept {
    SocketAddress changed = *this;
    changed.v6_.sin6_port = htons(port);
    return changed;
}

bool SocketAddress::is_loopback() const noexcept {
    return family() == AF_INET ? ntohl(v4_.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                               : IN6_IS_ADDR_LOOPBACK(&v6_.sin6_addr);
}

bool SocketAddress::is_link_local() const noexcept {
    constexpr std::uint32_t network = 169 << 8 | 254;
    return family() == AF_INET ? ntohl(v4_.sin_addr.s_addr) >> IN_CLASSB_NSHIFT == network
                               : IN6_IS_ADDR_LINKLOCAL(&v6_.sin6_addr);
}

bool SocketAddress::same_ip(const SocketAddress& other) const noexcept {
    return std::ranges::equal(ip(), other.ip());
}

bool SocketAddress::shares_prefix(const SocketAddress& other, unsigned bits) const noexcept {
    if (family() != other.family() || bits > 8 * ip().size())
        return false;
    const unsigned whole = bits / 8;
    return std::ranges::equal(ip().first(whole), other.ip().first(whole)) &&
           (bits % 8 == 0 || ((ip()[whole] ^ other.ip()[whole]) >> (8 - bits % 8)) == std::byte{0});
}

std::string SocketAddress::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (!*this || ::inet_ntop(family(), ip().data(), text.data(), text.size()) == nullptr)
        return "an unknown address";
    if (port() == 0)
        return text.data();
    return family() == AF_INET ? ucs::format("{}:{}", text.data(), port())
                               : ucs::format("[{}]:{}", text.data(), port());
}

} // namespace weft::ucs::net
