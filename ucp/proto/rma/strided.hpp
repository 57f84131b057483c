#pragma once

#include "ucp/proto/rma/rma.hpp"

/// Put and get with a layout at the target. Mapped memory is copied in place. Blocks that are large
/// enough for single copy or a device become operations of their own. All else goes as messages,
/// which carry the layout.
namespace weft::ucp::rma {

/// `remote` has no base: it lies at the target.
ucs_status_ptr_t copy_strided(Endpoint& endpoint, uct::Direction direction, const Buffer& buffer,
                              const Buffer& remote, const Target& target,
                              const Reporting& reporting) noexcept;

/// Whether the target's blocks, and the pieces of the data, are each worth an operation.
bool is_worth_splitting(const Peer& peer, const Cursor& data, const Description& what,
                        const RemoteKey& key) noexcept;

/// Posts those for a request that is not attached, and completes it when they have all ended.
void split(Endpoint& endpoint, Request& request, const Description& what,
           const Target& target) noexcept;

} // namespace weft::ucp::rma
