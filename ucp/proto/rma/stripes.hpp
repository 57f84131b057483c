#pragma once

#include "ucp/core/fragments.hpp"
#include "ucp/route/rails.hpp"

/// Striping the bytes of a put, or of the answer to a get, over rails that carry messages.
namespace weft::ucp::rma {

/// A shorter put or get stays on the lane.
constexpr std::size_t least_striped = 256 * ucs::KiB;

/// Whether an attached request's bytes would be striped as messages, if the peer has rails.
inline bool suits_message_rails(const Request& request) noexcept {
    return request.data.length() >= least_striped && is_gathered(request) &&
           request.peer->lane.paths.max_rails() > 1;
}

/// The rail whose turn it is with the request's next bytes. It is null if they just go on the lane.
inline Rails::Stripe next_stripe(const Request& request) noexcept {
    Lane& lane = request.peer->lane;
    if (request.data.offset() == 0)
        for (Paths::Path& path : lane.paths.all())
            path.load = 0;
    const Rails rails(lane.paths, lane.channel());
    if (!is_gathered(request) || lane.is_connecting() || rails.all().size() < 2 ||
        !rails.all().front()->is_ready())
        return {};
    return rails.next_stripe(request.data.length());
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

} // namespace weft::ucp::rma
