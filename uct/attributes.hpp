#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weft::uct {

/// The longest message header, on every transport.
constexpr std::size_t max_header = 56;

/// No transport's `max_payload` is smaller than this.
constexpr std::size_t least_max_payload = 256;

/// What a transport can do and roughly how fast. A domain gives what this side offers; a channel,
/// what both sides do. The strings last as long as the domain, and end in a null.
struct Attributes {
    std::string_view transport;
    std::string_view device;
    /// UCX's name for the transport, if that is another. Clients look for it to tell the hardware.
    std::string_view ucx_name;
    bool on_host = false;           ///< it reaches this host only
    bool own_worker_only = false;   ///< ... and there, no other worker
    bool dials = false;             ///< a new channel takes time to connect, and may fail to
    double latency = 0;             ///< seconds, for a short message
    double bandwidth = 0;           ///< bytes a second, through messages
    std::size_t max_payload = 0;    ///< of one message
    std::size_t least_fragment = 0; ///< cutting a message any finer slows it down
    bool buffers = false;           ///< a committed message may stay on this host for a while
    bool acknowledges = false;      ///< it doesn't, but `has_sent` takes a round trip to know
    bool gathers = false;           ///< it has `Channel::send_from`
    bool maps_memory = false;       ///< peers can load from and store to what it allocates
    bool device_atomics = false;    ///< its device can do the atomics of what is registered

    /// The name of the `BulkCopy` capability, or empty without it.
    std::string_view bulk;
    bool bulk_by_device = false; ///< a device does it, and each rail needs a window of its own
    bool bulk_assist = false;    ///< the owner of a window can share the work of reading it
    std::size_t bulk_from = 0;   ///< below this size, messages beat bulk copy while both sides poll
    std::size_t max_bulk = 0;    ///< the longest window

    /// For people: with the device, if the transport can have several.
    std::string label() const {
        return dials ? std::string(transport).append("/").append(device) : std::string(transport);
    }

    std::string bulk_label() const {
        return bulk_by_device ? std::string(bulk).append("/").append(device) : std::string(bulk);
    }

    bool operator==(const Attributes&) const = default;
};

} // namespace weft::uct
