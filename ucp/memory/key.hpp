#pragma once

#include "ucp/clients/quirks.hpp"
#include "ucp/memory/region_table.hpp"
#include "ucp/wire/envelope.hpp"
#include "uct/memory.hpp"

#include <ucp/api/ucp.h>

namespace weft::ucp {

/// What a packed key says.
struct Key {
    static constexpr std::uint16_t version = 1;
    static constexpr std::size_t max_size = quirks::max_key_size;

    /// Both throw `ucs::Error`.
    std::vector<std::byte> pack() const;
    static Key unpack(const void* packed);

    RegionId region = RegionId::none;
    Extent extent;
    std::vector<envelope::Part> parts;
};

/// A key, unpacked for one peer. It refers to no worker or endpoint, and so may outlive them. The
/// client holds one reference, and each operation that has to wait with it another.
struct RemoteKey {
    /// It gives no direct access yet.
    RemoteKey(const Key& key, std::uint64_t owner) noexcept
        : extent(key.extent), region(key.region), peer_id(owner) {}

    void retain() const noexcept { references.fetch_add(1, std::memory_order_relaxed); }

    void release() const noexcept {
        if (references.fetch_sub(1, std::memory_order_acq_rel) == 1)
            delete this;
    }

    static RemoteKey& from(ucp_rkey_h handle) noexcept {
        return *reinterpret_cast<RemoteKey*>(handle);
    }

    /// Where an address of the owner's is in this process. Only if `memory.mapped`.
    std::byte* local_address(std::uint64_t address) const noexcept {
        return memory.mapped + (address - extent.address);
    }

    Extent extent;
    RegionId region;
    std::uint64_t peer_id; ///< `memory` is good for this worker alone
    uct::RemoteMemory memory;

    /// Without such access: the transports' parts, for whichever lane the peer ends up with.
    std::vector<envelope::Part> parts;

    mutable std::atomic<std::size_t> references{1};
};

} // namespace weft::ucp
