#pragma once

#include "ucp/proto/rma/access.hpp"

/// Put, get and atomics that this process's CPU does in the target's memory: by loads and stores
/// where that is mapped here, and otherwise by single copy. They go at once, unless a fence is
/// ahead.
namespace weft::ucp::rma {

/// Whether the operation can use mapped memory.
bool is_mapped(const Peer& peer, const RemoteKey& key, const Description& what) noexcept;

/// Takes an attached request, if it can go this way.
bool start_direct(Request& request, const Description& what, const RemoteKey& key) noexcept;

} // namespace weft::ucp::rma
