#pragma once

#include "ucs/bytes.hpp"

#include <string>
#include <vector>

namespace weft::ucp {

/// What a worker's address says. Packed, it is a fixed header and a body, each with a checksum,
/// so it needs no length, alignment or trust.
struct Address {
    static constexpr std::uint16_t version = 1;

    /// MPICH copies this much whatever the length, and accepts no more.
    static constexpr std::size_t max_size = 4096;

    struct Port {
        std::string transport;
        std::vector<std::byte> address;

        bool operator==(const Port&) const = default;
    };

    /// Both throw `ucs::Error`. `unpack` reads no further than it has checked to be safe.
    std::vector<std::byte> pack() const;
    static Address unpack(const void* packed);

    bool operator==(const Address&) const = default;

    std::uint64_t worker = 0;
    std::string name;
    std::vector<Port> ports;
};

} // namespace weft::ucp
