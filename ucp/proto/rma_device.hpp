#pragma once

#include "ucp/memory/key.hpp"
#include "ucp/peer/peer.hpp"

/// Put, get and atomics that the lane's device does. They pass through the peer's queue of
/// messages, so they keep their place behind a fence, and wait there for room or for the lane to
/// connect. What the device can't do after all goes on as messages.
namespace weft::ucp::rma {

/// Takes an attached request, unless it is known to need messages.
bool start_on_device(Request& request, const RemoteKey& key) noexcept;

[[gnu::cold]] void explain_device_error(const Peer& peer, const char* what, Status status) noexcept;

} // namespace weft::ucp::rma
