#pragma once

#include "ucp/proto/rma/access.hpp"

/// A large put or get by RDMA, of which each rail's device does a share.
namespace weft::ucp::rma {

/// Takes over a request that is first in its queue and has posted nothing, if more than one rail
/// reaches the memory. The request stays in that queue.
bool stripe_over_devices(Request& request, const Description& what, const RemoteKey& key) noexcept;

} // namespace weft::ucp::rma
