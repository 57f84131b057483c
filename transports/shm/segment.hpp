#pragma once

#include "transports/local/copy_state.hpp"
#include "transports/shm/bounce.hpp"
#include "transports/shm/recall.hpp"
#include "transports/shm/shared_queue.hpp"
#include "ucs/sysv.hpp"

#include <sched.h>

namespace weft::shm {

constexpr unsigned most_rings = 64;

/// What a peer needs to find a port's segment, and to tell whether looking is worth it.
struct PortAddress {
    std::uint64_t cookie; ///< random; proves that a segment or a PID is this port's
    std::uint64_t boot;
    std::uint32_t ipc_namespace;
    std::uint32_t net_namespace;
    ucs::SysvId segment;
    ucs::SysvId token;
};

/// For which messages a port that sleeps wants its doorbell rung.
enum class Wakeable : std::uint16_t { never, on_request, always };

/// What a port tells its peers about itself. It never changes.
struct PortCard {
    std::uint64_t cookie;
    std::uint64_t cookie_address; ///< in the owner's address space
    std::uint64_t process;        ///< the same for all ports of a process
    std::uint64_t registry;       ///< the id of its domain's `MemoryRegistry`
    std::int32_t pid;             ///< in the owner's PID namespace
    std::uint32_t ring_count;
    std::uint32_t ring_data_size;
    Wakeable wakeable;
    std::uint16_t single_copy;
    cpu_set_t cpus;
    std::uint32_t large_ring_count; ///< the first rings have this size instead
    std::uint32_t large_ring_data_size;

    std::uint32_t data_size_of(unsigned ring) const noexcept {
        return ring < large_ring_count ? large_ring_data_size : ring_data_size;
    }
};

/// One port's shared memory: all that it receives through, and the state words of what it sends
/// by single copy. Messages lie in the receiver's segment so that they outlive their sender.
class Segment {
public:
    /// Zero, or one more than the life token of the peer that has the ring.
    using RingOwner = std::atomic<std::uint32_t>;

    /// Both throw `ucs::Error`. `attach` accepts only the segment that the address describes.
    static Segment create(const PortCard& card);
    static Segment attach(const PortAddress& address);

    ucs::SysvId id() const noexcept { return mapping_.id(); }
    const PortCard& card() const noexcept { return card_; }

    /// Nonzero while the owner may be asleep; a new value each time.
    std::atomic<std::uint32_t>& armed() const noexcept;

    /// Set while a thread polls in the owner's place, until the owner is back.
    std::atomic<bool>& owner_away() const noexcept;

    SharedQueueView queue() const noexcept;
    std::span<RingOwner> ring_owners() const noexcept;
    local::RingView ring(unsigned index) const noexcept;
    RecallLock& recall_lock(unsigned index) const noexcept;
    std::span<local::StateWord> copy_states() const noexcept;

    /// Null unless the segment has such a buffer.
    std::byte* bounce_buffer(unsigned ring, unsigned index) const noexcept {
        return ring < card_.ring_count && index < bounce_buffers_per_ring
                   ? bounce_buffers_ + (ring * bounce_buffers_per_ring + index) * bounce_buffer_size
                   : nullptr;
    }

    static std::uint32_t owner_mark(ucs::SysvId token) noexcept {
        return static_cast<std::uint32_t>(token) + 1;
    }

private:
    struct Layout;
    struct RingHead;

    Segment(ucs::SysvMapping mapping, const PortCard& card) noexcept;

    Layout& layout() const noexcept;
    RingHead& ring_head(unsigned index) const noexcept;
    static std::size_t size_of_rings_before(unsigned index, const PortCard& card) noexcept;
    static std::size_t size_for(const PortCard& card) noexcept;

    ucs::SysvMapping mapping_;
    PortCard card_; ///< a checked copy: the original is writable by every peer
    std::byte* bounce_buffers_;
};

} // namespace weft::shm
