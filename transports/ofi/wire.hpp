#pragma once

#include "uct/channel.hpp"

#include <array>
#include <vector>

/// What two ports say to each other. Numbers are little-endian.
///
/// The provider delivers every frame, but may report a long one after a later short one. So frames
/// are numbered, and put back in order.
namespace weft::ofi {

/// A port's address is this, and then the provider's name for its endpoint.
struct PortAddress {
    static constexpr std::uint32_t current_format = 0x01'46'4f'57; // "WOF", version 1
    static constexpr std::size_t longest_name = 256;

    std::uint64_t id;     ///< random, like the next
    std::uint64_t domain; ///< names it in keys
    std::uint64_t boot;   ///< with `network_namespace`, its host; zero if unknown
    std::uint32_t network_namespace;
    std::uint32_t format;
    std::uint32_t provider; ///< a checksum of its name, protocol and kind of address
    std::uint32_t fabric;   ///< ... and of the fabric's name, which on IP is the subnet
    std::uint32_t megabits;
    std::uint16_t name_size;
    std::uint16_t on_host;
};

/// The same, checked.
struct Remote : PortAddress {
    std::string name;
};

/// Names a channel of the port that gets the frame. It is mixed with the port's id, so a frame for
/// an earlier owner of the provider's address finds nothing.
enum class ChannelName : std::uint64_t { none = 0 };

/// The start of each message. Its header follows, padded to a word, and then its payload.
struct Frame {
    static constexpr std::size_t word = 8;
    static constexpr std::size_t overhead = 2 * word + uct::max_header;

    /// With the provider's own header it stays under 16 KiB, up to which they send eagerly.
    static constexpr std::size_t longest = 16 * ucs::KiB - 128;

    /// Messages that may be on their way to the receiver's owner.
    static constexpr std::uint32_t window = 128;

    /// Numbered frames, which are messages and the later kinds below, that may be unacknowledged.
    static constexpr std::uint32_t most_in_flight = 512;

    enum Control : uct::Kind {
        call = uct::first_transport_kind, ///< to no channel: a `Call`, and the caller's address
        receipt,                          ///< only the counts
        probe, ///< wants a receipt, once `sequence` numbered frames have arrived
        reset, ///< the sender has given the channel up

        first_numbered,
        goodbye = first_numbered, ///< no frame with a number follows
        ask,                      ///< a region's number, for a `Lease`
        lease,
        revoke,   ///< a region's number: it has been closed
        recall,   ///< a count; see `WindowWords`
        recalled, ///< that count: no earlier window is being read any more
    };

    bool is_message() const noexcept { return kind < uct::first_transport_kind; }
    bool is_numbered() const noexcept { return is_message() || kind >= first_numbered; }

    std::size_t payload_offset() const noexcept {
        return sizeof(Frame) + ucs::align_up(std::size_t{header_size}, word);
    }

    ChannelName to;

    // The low bits of counts.
    std::uint16_t sequence; ///< numbered frames before this one
    std::uint16_t arrived;  ///< ... and those that the sender has had, in order
    std::uint16_t taken;    ///< messages that the sender's owner has been given

    uct::Kind kind;
    std::uint8_t header_size;
};

/// Each side calls once.
struct Call {
    std::uint64_t callee;
    ChannelName channel;
    ChannelName heard;    ///< the callee's name for it, if this is an answer
    std::uint64_t serial; ///< greater for each channel that the caller makes
};

/// The transport's part of a remote key. The provider's key is asked for at first use, since it may
/// be good for one endpoint only, and so that the owner knows whom to tell when it is no more.
struct RegionKey {
    std::uint64_t domain;
    std::uint32_t region;
    std::uint32_t has_atomics;
};

struct Lease {
    enum class State : std::uint32_t { asked, open, closed, out_of_reach };

    std::uint64_t key;
    std::uint64_t origin; ///< the address that the provider calls zero
    std::uint32_t region;
    State state;
};

/// What a `uct::RemoteBuffer` says. Closing a key stops no read that has begun, and a provider's
/// own cache may not close it at all. So the owner counts its recalls, and the reader gives up all
/// windows from before the last one.
struct WindowWords {
    static WindowWords of(const uct::RemoteBuffer& window) noexcept {
        return std::bit_cast<WindowWords>(window);
    }

    std::uint64_t address; ///< as the provider wants it
    std::uint64_t key;
    std::uint32_t recalls;
    std::uint32_t number; ///< the owner's
};

} // namespace weft::ofi
