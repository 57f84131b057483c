#pragma once

#include "ucp/proto/rma.hpp"

/// Put and get with a layout at the target. Mapped memory is copied in place. Blocks that are large
/// enough for bulk copy or a device become operations of their own. All else goes as messages,
/// which carry the layout.
namespace weft::ucp::rma {

/// `remote` has no base: it lies at the target.
ucs_status_ptr_t copy_strided(Endpoint& endpoint, uct::Direction direction, const Buffer& buffer,
                              const Buffer& remote, const Target& target,
                              const Reporting& reporting) noexcept;

/// Whether the target's blocks, and the pieces of the data, are each worth an operation.
bool is_worth_splitting(const Peer& peer, const Cursor& data, const OneSided& operation,
                        const RemoteKey& key) noexcept;

/// Posts those for a request that is not attached, and completes it when they have all ended.
void split(Endpoint& endpoint, Request& whole, const OneSided& operation,
           const Target& target) noexcept;

/// What a put or a get spans at the target, with or without a layout.
Reach reach_of(const Request& request) noexcept;

/// Copies all of a request's data to or from a layout that starts at `there`.
Status copy_mapped_layout(Request& request, std::byte* there) noexcept;

/// The steps of the path by messages.
bool put_strided_fragment(Request& request) noexcept;
bool ask_for_strided(Request& request) noexcept;

} // namespace weft::ucp::rma
