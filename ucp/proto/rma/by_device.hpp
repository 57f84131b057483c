#pragma once

#include "ucp/proto/rma/access.hpp"

/// Put, get and atomics that the lane's device does, by RDMA. They pass through the peer's queue of
/// messages, so they keep their place behind a fence, and wait there for room or for the lane to
/// connect. What the device can't do after all goes on as messages.
namespace weft::ucp::rma {

/// Takes an attached request, unless it is known that no device can do it.
bool start_on_device(Request& request, const Description& what, const RemoteKey& key) noexcept;

/// Whether the lane's device has finished its operations. Notes their errors for the next flush.
bool settle_device(Peer& peer) noexcept;

} // namespace weft::ucp::rma
