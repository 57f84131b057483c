#pragma once

#include "transports/verbs/link.hpp"
#include "ucs/slot_map.hpp"
#include "uct/channel.hpp"

#include <array>

/// What two ports say to each other. Numbers are little-endian.
///
/// Every channel has a link between the UD queue pairs of its ports, which two `Call`s set up. On
/// UD the link carries all frames. On RC it carries only those that make and end queue pairs.
namespace weft::verbs {

enum class Fabric : std::uint8_t { infiniband, roce_v1, roce_v2 };

using Gid = std::array<std::uint8_t, 16>;

struct PortAddress {
    static constexpr std::uint32_t current_format = 0x01'42'49'57; // "WIB", version 1

    static constexpr std::uint8_t needs_gid = 1; ///< its LID is not enough
    static constexpr std::uint8_t has_ud = 2;    ///< of an RC port: its worker can use UD instead

    std::uint64_t id;     ///< random, like the next
    std::uint64_t device; ///< names its protection domain in keys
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

/// The start of each datagram. Without a channel to go to, a `Call` follows.
struct DatagramHeader {
    ucs::SlotId to;
    LinkHeader link;
};

/// Each side calls until it knows that the other has its name for the channel. It calls again when
/// the link is silent, to learn whether the other still has the channel.
struct Call {
    static constexpr std::uint64_t wants_answer = 1;

    /// The port has given up the channel that `channel` names, or without one, has all the peers
    /// that it takes.
    static constexpr std::uint64_t refusal = 2;

    PortAddress caller;
    std::uint64_t callee;
    ucs::SlotId channel;
    ucs::SlotId heard;    ///< the callee's name for it, if the caller knows that
    std::uint64_t serial; ///< greater for each channel that the caller makes
    std::uint64_t flags;
};

/// The start of each message. Its header follows, padded to a word, and then its payload.
struct Frame {
    static constexpr std::size_t word = 8;
    static constexpr std::size_t overhead = word + uct::max_header;

    /// Messages that may be on their way to the receiver's owner. The kinds below don't count.
    static constexpr std::uint32_t window = 128;

    static constexpr uct::Kind credit = uct::first_transport_kind;
    static constexpr uct::Kind goodbye = credit + 1;
    static constexpr uct::Kind terms = credit + 2;

    std::size_t payload_offset() const noexcept {
        return sizeof(Frame) + ucs::align_up(std::size_t{header_size}, word);
    }

    std::uint32_t taken;       ///< messages that the sender's owner has been given
    std::uint16_t withdrawals; ///< see `WindowWords`
    uct::Kind kind;
    std::uint8_t header_size;
};

/// The sender will send nothing after this many messages.
struct Goodbye {
    std::uint32_t messages;
};

/// One step in connecting two RC queue pairs. Each side offers its own, and says when that is ready
/// to receive.
struct Terms {
    /// The sender's. One side's `copies` connects to the other's `answers`, and a later generation
    /// of it replaces an earlier one.
    enum class Purpose : std::uint8_t { messages, copies, answers };

    static constexpr std::uint8_t offer = 1;
    static constexpr std::uint8_t ready = 2;
    static constexpr std::uint8_t doubt = 4; ///< copies get no answers; in reply, they never will

    std::uint32_t generation;
    std::uint32_t queue_pair;
    std::uint32_t first_packet;
    std::uint16_t reads; ///< and atomics, that it can answer at once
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
