#pragma once

#include "ucs/net/handshake.hpp"
#include "uct/channel.hpp"

#include <array>
#include <cstring>

/// What the TCP transport puts in addresses and on sockets. Numbers are little-endian.
namespace weft::tcp {

constexpr std::uint32_t version = 1;

/// Names a port. It is random, and if two ports connect to each other, the lower id wins.
enum class PortId : std::uint64_t {};

using Secret = std::array<std::uint64_t, 2>;

/// One listening socket.
struct ListenAddress {
    static ListenAddress at(const ucs::net::SocketAddress& address) noexcept {
        ListenAddress listener{.port = address.port(),
                               .ip_size = static_cast<std::uint16_t>(address.ip().size())};
        std::ranges::copy(address.ip(), listener.ip.begin());
        return listener;
    }

    /// None if there is no such socket.
    ucs::net::SocketAddress address() const noexcept {
        if (ip_size != sizeof(in_addr) && ip_size != sizeof(in6_addr))
            return {};
        return {std::span(ip).first(ip_size), port};
    }

    std::array<std::byte, 16> ip;
    std::uint16_t port;
    std::uint16_t ip_size;
};

/// A network namespace of a running kernel: the reach of a loopback address.
struct NetStack {
    std::uint64_t boot;
    std::uint64_t net_namespace;

    bool operator==(const NetStack&) const = default;
};

constexpr std::size_t most_listeners = 8;

/// A worker's address has only as much of it as is in use.
struct PortAddress {
    /// Nothing if the size is wrong.
    static std::optional<PortAddress> unpack(ucs::Bytes packed) noexcept {
        constexpr std::size_t head = offsetof(PortAddress, listeners);
        if (packed.size() <= head || packed.size() > sizeof(PortAddress) ||
            (packed.size() - head) % sizeof(ListenAddress) != 0)
            return std::nullopt;
        PortAddress address{};
        std::memcpy(&address, packed.data(), packed.size());
        return address;
    }

    ucs::Bytes packed() const noexcept {
        return ucs::bytes_of(*this).first(offsetof(PortAddress, listeners) +
                                          open_listeners().size_bytes());
    }

    std::span<const ListenAddress> open_listeners() const noexcept {
        return {listeners.begin(), std::ranges::find(listeners, 0, &ListenAddress::ip_size)};
    }

    PortId id;
    std::uint64_t response; ///< The port proves itself by answering its id with this.
    Secret secret;          ///< A peer must present this to be admitted.
    NetStack stack;
    std::uint32_t megabits; ///< zero if the interface was down
    std::uint32_t loopback;
    std::array<ListenAddress, most_listeners>
        listeners; ///< the most promising first, and zeros after the last
};

// The handshake is four records, in turn. A stranger learns nothing from it, and the secret goes
// only to a socket that has shown itself to be the intended port.

constexpr ucs::net::Preamble preamble{{'W', 'T', 'C', 'P'}, version};

// 1. The connecting side's greeting has the `PortId` that it wants.
// 2. The listening side's has its `PortAddress::response`, or zero if the id is not its own.
// 3. The connecting side sends `Credentials`.
// 4. The listening side sends a `Verdict`.

struct Credentials {
    Secret secret;
    PortId id;
    std::uint64_t megabits; ///< of the connecting side's device
};

enum class Verdict : std::uint64_t {
    admitted = 1,
    crossed, ///< Both sides have connected, and the other connection is kept.
};

// Then frames follow, with any number of zero bytes between them.

/// Behind it come the header, padded to a word, and the payload.
struct Frame {
    enum class Form : std::uint8_t {
        whole = 1,
        divisible, ///< see `uct::Channel::send_from`; only this may exceed `max_payload`
    };

    static constexpr std::size_t word = 8;
    static constexpr std::size_t max_payload = 16 * ucs::KiB;

    /// Where the transport has the choice, it cuts a divisible payload at multiples of this, so
    /// that it doesn't split the elements of a datatype.
    static constexpr std::size_t grain = 4 * ucs::KiB;

    std::size_t payload_offset() const noexcept {
        return sizeof(Frame) + ucs::align_up<std::size_t>(header_size, word);
    }

    bool valid() const noexcept {
        return kind < uct::first_transport_kind && header_size <= uct::max_header &&
               (form == Form::divisible ? header_size >= word && payload_size != 0
                                        : form == Form::whole && payload_size <= max_payload);
    }

    Form form;
    uct::Kind kind;
    std::uint16_t header_size;
    std::uint32_t payload_size;
};

/// A frame up to its payload, with zeros for padding.
struct Head {
    ucs::Bytes bytes() const noexcept { return ucs::bytes_of(*this).first(frame.payload_offset()); }

    Frame frame;
    std::array<std::byte, uct::max_header> header{};
};

} // namespace weft::tcp
