#pragma once

#include "ucp/core/peer.hpp"
#include "ucp/route/rails.hpp"

#include <optional>

/// Sending an attached request's data one fragment at a time, for every protocol.
namespace weft::ucp {

/// A fragment that a generic datatype has packed, behind any prefix of the protocol's. The client's
/// function may call the library, so it never runs while a channel has room reserved.
struct PackedFragment {
    static constexpr std::size_t capacity = 64 * ucs::KiB;

    /// Leaves the bytes uninitialised.
    PackedFragment() noexcept : size(0) {}

    std::size_t size;
    alignas(ucs::cache_line) std::byte bytes[capacity];
};

/// Gives `prefix` and up to `size` next bytes of a generic datatype, which are kept until
/// `drop_packed`. The cursor stays where it is. Nothing if the request has to wait.
std::optional<ucs::Bytes> pack_fragment(Request& request, ucs::Bytes prefix,
                                        std::size_t size) noexcept;
void drop_packed(Request& request) noexcept;

enum class Fragment {
    no_room, ///< Nothing was sent.
    sent,
    empty, ///< It was sent without data, since the datatype failed; see `Cursor::explain_failure`.
};

/// Whether the rest of a request's data goes to the transport from where it lies.
inline bool is_gathered(const Request& request) noexcept {
    const uct::Attributes& lane = request.attachment.plan->attributes;
    return lane.gathers && !request.data.is_packed() && request.data.remaining() > lane.max_payload;
}

/// Sends `header`, `prefix` and up to `capacity` next bytes of data that is not contiguous.
template <wire::Header Header>
Fragment send_packed(Request& request, const Header& header, ucs::Bytes prefix,
                     std::size_t capacity) noexcept {
    Lane& lane = request.peer->lane;
    std::size_t packed = 0;
    if (request.data.calls_client()) {
        const std::optional<ucs::Bytes> payload = pack_fragment(request, prefix, capacity);
        if (!payload || !lane.try_send_copy(header, *payload))
            return Fragment::no_room;
        packed = payload->size() - prefix.size();
        request.data.skip(packed);
        drop_packed(request);
    } else if (!lane.try_send(header, prefix.size() + capacity, [&](std::byte* payload) {
                   packed = request.data.pack(std::ranges::copy(prefix, payload).out, capacity);
                   return prefix.size() + packed;
               })) {
        return Fragment::no_room;
    }
    lane.traffic().add(0, packed);
    return packed == 0 && capacity != 0 ? Fragment::empty : Fragment::sent;
}

/// Sends the next fragment of a request's data behind `header`. See
/// `uct::SharedMemory::prefers_ring` for `ring_only`.
template <wire::Header Header>
Fragment send_fragment(Request& request, const Header& header, bool ring_only = false) noexcept {
    Lane& lane = request.peer->lane;
    const Plan& plan = *request.attachment.plan;
    Cursor& data = request.data;
    // A bounce buffer fills so fast that starting the reader sooner would not pay for a fragment.
    std::size_t capacity =
        std::min(data.remaining(), data.contiguous() && (ring_only || lane.spare_buffers() > 0)
                                       ? plan.attributes.max_payload
                                       : plan.fragment_for(data.length(), data.least_fragment()));
    if (ring_only)
        lane.keep_next_in_ring();
    if (is_gathered(request)) {
        if constexpr (wire::Divisible<Header>)
            return lane.try_send_from(header, data) ? Fragment::sent : Fragment::no_room;
        // A first fragment then only announces the rest, and leaves in the same packet.
        lane.expect_more();
        capacity = 0;
    } else if (!plan.attributes.gathers && capacity < data.remaining()) {
        // A fragment is of no use before the last one, and a device takes several for one call.
        lane.expect_more();
    }
    if (!data.contiguous())
        return send_packed(request, header, {}, capacity);
    if (!lane.try_send_copy(header, data.next_bytes(capacity)))
        return Fragment::no_room;
    data.skip(capacity);
    lane.traffic().add(0, capacity);
    return Fragment::sent;
}

/// Call it before each stripe is chosen. At a request's first byte, it makes all rails count as
/// idle.
inline void begin_stripes(const Request& request) noexcept {
    if (request.data.offset() == 0)
        for (Paths::Path& path : request.peer->lane.paths.all())
            path.load = 0;
}

/// Gives the number of bytes sent, which is zero if the rail has no room.
template <wire::Divisible Header>
std::size_t send_stripe(Rails::Stripe stripe, const Header& header, Cursor& data) noexcept {
    Paths::Path& rail = *stripe.rail;
    const std::size_t size =
        Lane::send_from(*rail.channel, *rail.traffic, header, data, stripe.size);
    rail.load += static_cast<double>(size) / rail.channel->attributes().bandwidth;
    return size;
}

} // namespace weft::ucp
