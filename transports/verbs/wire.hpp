#pragma once

#include "transports/fabric/link.hpp"
#include "transports/fabric/wire.hpp"

#include <array>

/// What verbs adds to the formats of transports/fabric. Numbers are little-endian.
///
/// Every channel has a link between the UD queue pairs of its two ports. On UD the link carries all
/// frames. On RC it carries only the goodbye and the frames that connect queue pairs.
namespace weft::verbs {

using fabric::Frame;

/// The longest payload that any port takes.
constexpr std::size_t max_payload = 8 * ucs::KiB;

enum class Fabric : std::uint8_t { infiniband, roce_v1, roce_v2 };

using Gid = std::array<std::uint8_t, 16>;

struct PortAddress {
    static constexpr std::uint32_t current_format = 0x02'42'49'57; // "WIB", version 2

    static constexpr std::uint8_t needs_gid = 1; ///< its LID is not enough
    static constexpr std::uint8_t has_ud = 2;    ///< of an RC port: its worker can use UD instead

    std::uint64_t id;     ///< random
    std::uint64_t device; ///< random; names its protection domain in keys
    Gid gid;
    std::uint32_t format;
    std::uint32_t queue_pair;
    std::uint32_t queue_key; ///< random, so that the device drops what was meant for a predecessor
    std::uint32_t megabits;
    std::uint16_t lid;
    std::uint16_t partition;
    std::uint8_t mtu; ///< an `ibv_mtu`
    Fabric fabric;
    std::uint8_t flags;
    std::uint8_t reserved;
};

/// The start of each datagram. If `to` is none, a `RequestDatagram` follows.
struct DatagramHeader {
    ucs::SlotId to;
    fabric::LinkHeader link;
};

struct RequestDatagram {
    fabric::ConnectRequest request;
    PortAddress sender;
};

/// One step in connecting two RC queue pairs. Each side offers its own, and says when that is ready
/// to receive.
struct QueuePairInfo {
    static constexpr uct::Kind frame_kind = Frame::first_of_back_end;

    /// What the sender uses the queue pair for. One side's `copies` connects to the other's
    /// `answers`, and a later generation of it replaces an earlier one.
    enum class Purpose : std::uint8_t { messages, copies, answers };

    static constexpr std::uint8_t offer = 1;
    static constexpr std::uint8_t ready = 2;
    static constexpr std::uint8_t stalled = 4; ///< asks if `answers` has failed, or says so

    std::uint32_t generation;
    std::uint32_t queue_pair;
    std::uint32_t first_packet;
    std::uint16_t reads; ///< how many reads and atomics it can have outstanding as responder
    Purpose purpose;
    std::uint8_t steps;
};

/// The transport's part of a remote key.
struct RegionKey {
    std::uint64_t device;
    std::uint32_t key;
    std::uint32_t has_atomics;
};

} // namespace weft::verbs
