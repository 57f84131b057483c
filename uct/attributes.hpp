#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::uct {

/// The longest message header, on every transport.
constexpr std::size_t max_header = 56;

/// No transport's `max_payload` is smaller than this.
constexpr std::size_t least_max_payload = 256;

/// How far a transport reaches.
enum class Scope : std::uint8_t { worker, host, network };

/// What it takes before a new channel carries messages.
enum class Setup : std::uint8_t {
    none,
    handshake,        ///< It takes a round trip or two, and may fail.
    device_handshake, ///< The same, and a device makes queues, which is slow under load.
};

/// When a committed message is safe from the death of the process that sent it.
enum class Durability : std::uint8_t {
    at_commit,
    when_transmitted,  ///< It has left this host, which `TransmitQueue` knows at once.
    when_acknowledged, ///< The peer has acknowledged it, which takes a round trip.
};

/// Who moves the bytes for `RemoteAccess`.
enum class Copier : std::uint8_t {
    none,
    cpu,
    both_cpus, ///< The owner of the memory can do a part; see `Assistance`.
    device,    ///< An exposed buffer is then good only on the channel that exposed it.
};

/// What a transport can do and roughly how fast. A domain gives what this side offers; a channel,
/// what both sides do. The strings last as long as the domain, and end in a null.
struct Attributes {
    std::string_view transport;
    std::string_view device;
    /// UCX's name for the transport, if that is another. Clients look for it to tell the hardware.
    std::string_view ucx_name;
    Scope scope = Scope::network;
    Setup setup = Setup::none;
    double latency = 0;             ///< seconds, for a short message
    double bandwidth = 0;           ///< bytes a second, through messages
    std::size_t max_payload = 0;    ///< of one message
    std::size_t least_fragment = 0; ///< Cutting a message any finer slows it down.
    Durability durability = Durability::at_commit;
    bool recovers = false;       ///< Its channels have `Recovery`.
    bool gathers = false;        ///< Its channels have `Gather`.
    bool adopts_sockets = false; ///< Its ports have `Port::adopt`.
    bool maps_memory = false;    ///< Peers can load from and store to the memory that it allocates.
    bool device_atomics = false; ///< Its device can do the atomics on registered memory.

    /// The name that users know its `RemoteAccess` by. It is empty if there is no copier.
    std::string_view bulk;
    Copier copier = Copier::none;
    std::uint32_t bounced_bytes = 0; ///< what one side's bounce buffers hold; see `SharedMemory`

    /// A channel's first long payloads take page faults, which cost as much as fragments save over
    /// single copy on this many bytes. So a peer that sends less never touches those pages.
    std::uint32_t cold_bytes = 0;

    std::size_t bulk_from = 0; ///< Below this size, messages beat a read while both sides poll.
    std::size_t max_bulk = 0;  ///< the longest buffer that can be exposed

    bool is_on_host() const noexcept { return scope != Scope::network; }
    bool needs_handshake() const noexcept { return setup != Setup::none; }

    /// For people: with the device, if the transport can have several.
    std::string label() const {
        return needs_handshake() ? std::string(transport).append("/").append(device)
                                 : std::string(transport);
    }

    std::string bulk_label() const {
        return copier == Copier::device ? std::string(bulk).append("/").append(device)
                                        : std::string(bulk);
    }

    bool operator==(const Attributes&) const = default;
};

} // namespace weft::uct
