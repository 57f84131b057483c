#pragma once

#include "ucs/net/socket_address.hpp"
#include "uct/channel.hpp"

#include <array>
#include <cstring>

/// What the TCP transport puts in addresses and on sockets. Numbers are little-endian.
namespace weft::tcp {

constexpr std::uint32_t version = 1;

/// Names a port. It is random, and of two ports that dial each other the lower one's call stands.
enum class PortId : std::uint64_t {};

using Secret = std::array<std::uint64_t, 2>;

/// One listening socket.
struct Door {
    static Door at(const ucs::net::SocketAddress& address) noexcept {
        Door door{.port = address.port(),
                  .ip_size = static_cast<std::uint16_t>(address.ip().size())};
        std::ranges::copy(address.ip(), door.ip.begin());
        return door;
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
struct Stack {
    std::uint64_t boot;
    std::uint64_t net_namespace;

    bool operator==(const Stack&) const = default;
};

constexpr std::size_t most_doors = 8;

/// A worker's address has only as much of it as is in use.
struct PortAddress {
    /// Nothing if the size is wrong.
    static std::optional<PortAddress> unpack(ucs::Bytes packed) noexcept {
        constexpr std::size_t head = offsetof(PortAddress, doors);
        if (packed.size() <= head || packed.size() > sizeof(PortAddress) ||
            (packed.size() - head) % sizeof(Door) != 0)
            return std::nullopt;
        PortAddress address{};
        std::memcpy(&address, packed.data(), packed.size());
        return address;
    }

    ucs::Bytes packed() const noexcept {
        return ucs::bytes_of(*this).first(offsetof(PortAddress, doors) + open_doors().size_bytes());
    }

    std::span<const Door> open_doors() const noexcept {
        return {doors.begin(), std::ranges::find(doors, 0, &Door::ip_size)};
    }

    PortId id;
    std::uint64_t countersign; ///< what the port answers to its id
    Secret secret;             ///< what lets a caller in
    Stack stack;
    std::uint32_t megabits;
    std::uint32_t loopback;
    std::array<Door, most_doors> doors; ///< the most promising first, and zeros after the last
};

// The handshake is four records, in turn. A stranger learns nothing from it, and the secret goes
// only to a socket that has shown itself to be the intended port.

/// The first record in each direction. Its layout holds for every version.
struct Greeting {
    static constexpr std::array<char, 4> expected_magic{'W', 'T', 'C', 'P'};

    std::array<char, 4> magic = expected_magic;
    std::uint32_t version = tcp::version;
    std::uint64_t word = 0; ///< the caller gives the id; the answer is the countersign, or zero
};

struct Credentials {
    Secret secret;
    PortId caller;
    std::uint64_t megabits; ///< of the caller's device
};

enum class Verdict : std::uint64_t {
    admitted = 1,
    crossed, ///< the two called each other, and the other call stands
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
