#pragma once

#include "ucp/proto/rma.hpp"

namespace weft::ucp::rma {

/// Keeps a write that is about to start from overtaking an earlier get of the same bytes. UCP asks
/// for a fence there, but Open MPI 4's `MPI_Get_accumulate` has none.
void order_behind_gets(Peer& peer, std::uint64_t address, Reach reach) noexcept;

} // namespace weft::ucp::rma
