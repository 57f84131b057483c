#pragma once

#include "ucp/proto/rma/access.hpp"

/// Put, get and atomics that the lane's device does, by RDMA. They pass through the peer's queue of
/// messages, so they keep their place behind a fence, and wait there for room or for the lane to
/// connect. What the device can't do after all goes on as messages.
namespace weft::ucp::rma {

using Grant = uct::RemoteAccess::Grant;

/// Nothing unless the channel has a device that reaches the key's memory.
std::optional<Grant> open_on(uct::Channel& channel, const RemoteKey& key) noexcept;

/// Logs why an operation failed in a device, unless the loss of the peer will be reported.
[[gnu::cold]] void explain_device_error(const Peer& peer, const char* what, Status status) noexcept;

/// Takes an attached request, unless it is known that no device can do it.
bool start_on_device(Request& request, const Description& what, const RemoteKey& key) noexcept;

/// Whether the lane's device has finished its operations. Notes their errors for the next flush.
/// Condemns the peer if puts may have been lost with an earlier lane.
bool settle_device(Peer& peer) noexcept;

/// For a channel that is about to be destroyed.
void note_device_lost(Peer& peer, const uct::Channel& channel) noexcept;

} // namespace weft::ucp::rma
