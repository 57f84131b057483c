#pragma once

#include "ucs/bytes.hpp"
#include "uct/remote_access.hpp"

#include <atomic>
#include <memory>

namespace weft::uct {

/// What peers may do to registered memory.
struct Rights {
    bool read = true;
    bool write = true;
    bool atomics = false; ///< by the device, if it can
};

/// Memory that a domain has opened to its peers. Destroying it closes the memory to every access
/// that begins later, and frees it if the domain allocated it.
class Registration {
public:
    virtual ~Registration() = default;

    virtual std::span<std::byte> memory() const noexcept = 0;

    /// What a peer needs for `SharedMemory::open_key` or `RemoteAccess::open`. It never changes.
    virtual ucs::Bytes key() const noexcept = 0;

    /// Whether its device has taken on the atomics. It then does them for this process too, inside
    /// the call to `apply`, which is safe from several threads.
    virtual bool does_atomics() const noexcept { return false; }
    virtual Status apply(const DeviceAtomic& /*atomic*/, std::uint64_t /*address*/,
                         std::uint64_t& /*before*/) noexcept {
        return UCS_ERR_UNSUPPORTED;
    }
};

/// A peer's registered memory, as far as this side can reach it without the peer's help. It may
/// outlive its channel.
struct RemoteMemory {
    /// False if there is no such access at all, or once the owner has closed the memory.
    [[gnu::always_inline]] bool is_open() const noexcept {
        return state != nullptr && state->load(std::memory_order_acquire) == open_state;
    }

    /// Its first byte in this process, for loads, stores and CPU atomics. If null, the memory is
    /// reached by single copy at the owner's addresses.
    std::byte* mapped = nullptr;

    const std::atomic<std::uint64_t>* state = nullptr;
    std::uint64_t open_state = 0;

    /// False if another domain of the peer's process has registered it. The peer would then refuse
    /// a message that names it.
    bool is_known_to_peer = true;

    std::shared_ptr<const void> keep_state;
    std::shared_ptr<const void> keep_mapped;
};

} // namespace weft::uct
