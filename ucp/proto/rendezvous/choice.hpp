#pragma once

#include "ucp/proto/rendezvous/reader.hpp"

/// The receiver's choice between reading an offer and having it pushed.
namespace weft::ucp::rendezvous {

/// The channel through which the offer's buffer can be read into `data`, or null.
uct::Channel* channel_to_read(Peer& peer, const Cursor& data, const wire::Offer& offer) noexcept;

/// How to read such an offer; nothing if fragments would be faster.
std::optional<Sharing> choose_read(Peer& peer, const uct::Channel& channel, const Cursor& data,
                                   const wire::Offer& offer) noexcept;

} // namespace weft::ucp::rendezvous
