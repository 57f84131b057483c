#pragma once

#include "transports/shm/segment.hpp"
#include "ucs/host.hpp"
#include "ucs/sysv.hpp"
#include "uct/memory.hpp"

#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace weft::shm {

/// The owner's side of registered memory, for one domain. Each region has a word in a shared
/// table, which tells peers that it is still open. Any thread may use it.
class MemoryRegistry {
public:
    std::uint64_t id() const noexcept { return id_; }

    /// Both give null if the host or the table has no room, and the memory is then reached by
    /// messages. The registry outlives what it gives.
    std::unique_ptr<uct::Registration> add(std::span<std::byte> memory);

    /// Memory in a segment of its own, which peers map. With `fixed`, it replaces whatever is
    /// there.
    std::unique_ptr<uct::Registration> allocate(std::size_t length, void* fixed);

private:
    class Region;

    std::unique_ptr<uct::Registration> add(std::span<std::byte> memory,
                                           std::optional<ucs::SysvMapping> segment);

    std::uint64_t id_ = ucs::random_id();
    std::mutex mutex_;
    std::optional<ucs::SysvMapping> table_; ///< made for the first region
    std::vector<std::uint32_t> free_words_;
    std::uint32_t words_used_ = 0;
};

/// The other side: one peer's tables and segments, each attached once however many keys name it.
class PeerMemory {
public:
    /// Gives no access if the key is not from the peer's process, or its memory is gone.
    uct::RemoteMemory open(ucs::Bytes packed, const PortCard& peer, std::uint64_t address,
                           std::size_t length);

private:
    std::shared_ptr<ucs::SysvMapping> attach(ucs::SysvId id);

    std::unordered_map<ucs::SysvId, std::weak_ptr<ucs::SysvMapping>> attached_;
    std::size_t sweep_at_ = 16;
    std::shared_ptr<ucs::SysvMapping> last_table_; ///< some clients unpack a key for every access
};

} // namespace weft::shm
