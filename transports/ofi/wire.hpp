#pragma once

#include "transports/fabric/wire.hpp"

#include <bit>
#include <string>

/// What libfabric adds to the formats of transports/fabric. Numbers are little-endian.
///
/// Each datagram starts with a `ChannelName`, and a frame follows. After `ChannelName::none` come a
/// `fabric::ConnectRequest` and the sender's address instead.
namespace weft::ofi {

using fabric::Frame;

/// A port's address is this, and then the provider's name for its endpoint.
struct PortAddress {
    static constexpr std::uint32_t current_format = 0x03'46'4f'57; // "WOF", version 3
    static constexpr std::size_t longest_name = 256;

    std::uint64_t id;     ///< random
    std::uint64_t domain; ///< random; names the domain in keys
    std::uint64_t boot;   ///< with `network_namespace`, its host; zero if unknown
    std::uint32_t network_namespace;
    std::uint32_t format;
    std::uint32_t provider; ///< a checksum of the provider's name, protocol and kind of address
    std::uint32_t fabric;   ///< a checksum of the fabric's name, which on IP is the subnet
    std::uint32_t megabits;
    std::uint16_t name_size;
    std::uint16_t on_host;
};

/// A peer's address that has been checked.
struct Remote : PortAddress {
    std::string name;
};

/// Names a channel of the port that gets the frame. It is mixed with the port's id, so a frame for
/// an earlier owner of the provider's address finds nothing.
enum class ChannelName : std::uint64_t { none = 0 };

constexpr ChannelName name_of(ucs::SlotId channel, std::uint64_t port) noexcept {
    return ChannelName{static_cast<std::uint64_t>(channel) ^ port};
}

constexpr ucs::SlotId id_in(ChannelName name, std::uint64_t port) noexcept {
    return ucs::SlotId{static_cast<std::uint64_t>(name) ^ port};
}

constexpr std::size_t datagram_overhead = sizeof(ChannelName) + Frame::overhead;

/// The kinds of control frames for one-sided operations, each with what its header holds.
struct RmaControl {
    enum : uct::Kind {
        ask = Frame::first_of_back_end, ///< the number of a region for which a lease is wanted
        lease,                          ///< a `Lease`
        revoke,                         ///< the number of a region that has been closed
        recall,                         ///< the sender's count of recalls; see `ExposureWords`
        recalled, ///< that count: no earlier exposed buffer is being read any more
    };
};

/// The transport's part of a remote key. The provider's key is asked for at first use, since it may
/// be good for one endpoint only, and so that the owner knows whom to tell when it is no more.
struct RegionKey {
    std::uint64_t domain;
    std::uint32_t region;
    std::uint32_t has_atomics;
};

/// The provider's key to a region, or why there is none.
struct Lease {
    enum class State : std::uint32_t { asked, open, closed, out_of_reach };

    std::uint64_t key;
    std::uint64_t origin; ///< the address that the provider calls zero
    std::uint32_t region;
    State state;
};

/// What a `uct::RemoteBuffer` says. Closing a key stops no read that has begun, and a provider's
/// own cache may not close it at all. So the owner counts its recalls, and the reader gives up all
/// exposed buffers from before the last one.
struct ExposureWords {
    static ExposureWords of(const uct::RemoteBuffer& exposure) noexcept {
        return std::bit_cast<ExposureWords>(exposure);
    }

    std::uint64_t address; ///< as the provider wants it
    std::uint64_t key;
    std::uint32_t recalls;
    std::uint32_t number; ///< names the exposed buffer in its owner's `Exposures`
};

} // namespace weft::ofi
