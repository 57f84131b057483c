#pragma once

#include "ucp/clients/quirks.hpp"
#include "ucp/wire/envelope.hpp"

namespace weft::ucp {

/// How a worker sees one of its network devices. Both sides of a pair rank routes by both their
/// views. All fields are zero if the worker has no choice of adapters.
struct Placement {
    std::uint8_t distance = 0; ///< a `ucs::topology::Distance`, from the worker's process
    std::uint8_t turn = 0;     ///< among the devices that are as near and as fast; zero is first
    std::uint8_t number = 0;   ///< among its transport's network devices, from one up

    bool operator==(const Placement&) const = default;
};

/// What a worker's address says.
struct Address {
    static constexpr std::uint16_t version = 2;
    static constexpr std::size_t max_size = quirks::address_size;

    struct Port {
        std::string transport;
        std::vector<std::byte> bytes;
        Placement placement{};

        bool operator==(const Port&) const = default;
    };

    /// All throw `ucs::Error`.
    std::vector<std::byte> pack() const;
    static Address unpack(const void* packed);
    static Address unpack(ucs::Bytes packed); ///< which may be cut short

    /// The ports of a transport that have a `Placement::number`.
    unsigned count_adapters(std::string_view transport) const noexcept;

    bool operator==(const Address&) const = default;

    std::uint64_t worker = 0;
    std::string name;
    std::vector<Port> ports;
};

} // namespace weft::ucp
