#pragma once

#include "ucp/envelope.hpp"

namespace weft::ucp {

/// What a worker's address says.
struct Address {
    static constexpr std::uint16_t version = 1;

    /// MPICH copies this much whatever the length, and accepts no more.
    static constexpr std::size_t max_size = 4096;

    using Port = envelope::Part;

    /// All throw `ucs::Error`.
    std::vector<std::byte> pack() const;
    static Address unpack(const void* packed);
    static Address unpack(ucs::Bytes packed); ///< which may be cut short

    bool operator==(const Address&) const = default;

    std::uint64_t worker = 0;
    std::string name;
    std::vector<Port> ports;
};

} // namespace weft::ucp
