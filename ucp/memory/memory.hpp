#pragma once

#include "ucp/config/settings.hpp"
#include "ucp/memory/key.hpp"
#include "ucp/memory/servers.hpp"
#include "ucp/wire/atomic_op.hpp"
#include "uct/accelerator.hpp"
#include "uct/inventory.hpp"

#include <mutex>
#include <unordered_map>

namespace weft::ucp {

struct MapRequest {
    void* address = nullptr; ///< with `allocate`, where it must be, or null
    std::size_t length = 0;
    bool allocate = false;
    std::uint32_t access = remote_read | remote_write;
    uct::Location location;
};

/// Memory that a client has mapped. Only an RDMA device pins it; otherwise its size costs nothing.
struct MappedRegion {
    static MappedRegion& from(ucp_mem_h handle) noexcept {
        return *reinterpret_cast<MappedRegion*>(handle);
    }

    void* address() const noexcept { return reinterpret_cast<void*>(key.extent.address); }

    Key key;
    std::string_view allocator; ///< the transport whose memory it is, if any
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
    std::optional<ucs::Mapping> own_memory;
    std::shared_ptr<void> own_accelerator_memory;
    std::vector<std::unique_ptr<uct::Registration>> registrations;
};

/// All the memory that a context has mapped. Any thread may use it.
class Memory {
public:
    Memory(const uct::Inventory& inventory, AtomicMode atomics);

    /// Both throw `ucs::Error`. `unmap` checks that the region is one of its own.
    MappedRegion& map(const MapRequest& request);
    void unmap(const MappedRegion* region);

    const RegionTable& regions() const noexcept { return *table_; }

    /// A worker's access to a region of its own context, whatever the transport.
    uct::RemoteMemory open_own(RegionId id) const;

    /// For a region with `atomics_by_device`. Gives the old value, or nothing on failure.
    std::optional<std::uint64_t> apply_by_device(RegionId id, const AtomicOp& op,
                                                 std::uint64_t address) noexcept;

    /// The same for a region on an accelerator. It is atomic with nothing but other such calls.
    static std::optional<std::uint64_t> apply_staged(const AtomicOp& op,
                                                     std::uint64_t address) noexcept;

    MemoryServers servers;

private:
    const uct::Inventory& inventory_;
    bool prefers_device_atomics_;
    std::mutex mutex_;
    std::shared_ptr<RegionTable> table_ = std::make_shared<RegionTable>();
    std::unordered_map<const MappedRegion*, std::unique_ptr<MappedRegion>> mapped_;
    std::unordered_map<RegionId, uct::Registration*> agents_; ///< of device atomics
};

} // namespace weft::ucp
