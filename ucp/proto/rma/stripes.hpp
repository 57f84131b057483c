#pragma once

#include "ucp/core/fragments.hpp"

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
    begin_stripes(request);
    const Rails rails(lane.paths, lane.channel());
    if (!is_gathered(request) || lane.is_connecting() || rails.all().size() < 2 ||
        !rails.all().front()->is_ready())
        return {};
    return rails.next_stripe(request.data.length());
}

} // namespace weft::ucp::rma
