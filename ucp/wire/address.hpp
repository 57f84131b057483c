#pragma once

#include "ucp/clients/quirks.hpp"
#include "ucp/wire/envelope.hpp"

namespace weft::ucp {

/// What a worker's address says.
struct Address {
    static constexpr std::uint16_t version = 1;
    static constexpr std::size_t max_size = quirks::address_size;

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
