#pragma once

#include "transports/verbs/loopback.hpp"

namespace weft::verbs {

/// A memory region over the application's bytes.
class MemoryPin final : public uct::Pin {
public:
    /// Null on failure, with `errno` set. Such pins get half of `ulimit -l` in all, so that a
    /// connection always finds room for its buffers. Throws `std::bad_alloc`.
    static std::shared_ptr<MemoryPin> make(const Device& device, std::span<std::byte> bytes,
                                           unsigned access);

    MemoryPin(MrHandle made, unsigned allowed) noexcept
        : region(std::move(made)), access(allowed) {}
    ~MemoryPin() override;

    const MrHandle region;
    const unsigned access;
};

using SharedPin = std::shared_ptr<MemoryPin>;

/// The application's memory on one device: what it has mapped for peers, and what is pinned for
/// transfers. Any thread may use it. Whatever can't be pinned goes as messages, through the ports'
/// own buffers.
class DeviceMemory final : private uct::CachingPinner {
public:
    /// Throws `std::bad_alloc`.
    explicit DeviceMemory(const Device& device);
    ~DeviceMemory();

    /// From this size, a read beats messages. Registering a buffer for just one transfer takes
    /// two system calls and commands to the device, which only a longer one repays.
    std::size_t least_read() const noexcept {
        return has_windows_ && caches() ? 32 * ucs::KiB : 256 * ucs::KiB;
    }

    /// For this side of a transfer; peers get no access. Null on failure.
    SharedPin pin_locally(std::span<std::byte> bytes, uct::Direction direction) noexcept;

    /// A cached pin for a memory window to be bound to. Null if there is no such way.
    SharedPin pin_for_window(std::span<std::byte> bytes) noexcept;

    /// Lets peers read just these bytes. Null on failure.
    SharedPin pin_for_peers(std::span<std::byte> bytes) noexcept;

    /// As `uct::Domain::register_memory`.
    std::unique_ptr<uct::Registration> open(std::span<std::byte> memory, uct::Rights rights);

    using CachingPinner::clear_cache, CachingPinner::sweep, Pinner::hits, Pinner::misses;

private:
    class Region;

    /// Mapped memory stays in place, so a pin of it can be kept though the cache can't watch it.
    /// That is not the pin that peers have the key of, which must go when the region does.
    struct Mapped {
        std::size_t length;
        SharedPin local; ///< from its first use
    };
    using MappedRegions = std::multimap<std::uintptr_t, Mapped>;

    std::shared_ptr<uct::Pin> pin(uct::Pages pages) noexcept override;
    SharedPin pin_for_reuse(std::span<std::byte> bytes) noexcept;
    SharedPin pin_exactly(std::span<std::byte> bytes, unsigned access) noexcept;
    SharedPin find_mapped(std::span<std::byte> bytes) noexcept;
    unsigned local_access() const noexcept {
        return IBV_ACCESS_LOCAL_WRITE | (has_windows_ ? IBV_ACCESS_MW_BIND : 0);
    }
    bool pages_on_demand(unsigned access) const noexcept;
    bool prepare_loopback() noexcept;
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, std::uint32_t key,
                      std::uint64_t& before) noexcept;

    const Device& device_;
    bool has_windows_;

    std::mutex mutex_;
    MappedRegions mapped_;

    // These do the atomics that arrive as messages, for regions whose atomics are the device's.
    BufferPool results_{device_, sizeof(std::uint64_t)};
    std::optional<Loopback> loopback_;
};

} // namespace weft::verbs
