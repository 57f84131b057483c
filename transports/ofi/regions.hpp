#pragma once

#include "transports/ofi/requests.hpp"

#include <mutex>

namespace weft::ofi {

/// What the application has mapped on one domain. A port registers a region when a peer first asks
/// for it. Any thread may use it, and `find` also with a port's lock held.
class Regions {
public:
    struct Mapped {
        std::span<std::byte> memory;
        std::uint64_t access;
    };

    class Listener {
    public:
        /// On return, the region is closed to its peers.
        virtual void on_unmap(std::uint32_t region) noexcept = 0;

    protected:
        ~Listener() = default;
    };

    explicit Regions(const Fabric& fabric) noexcept : fabric_(fabric) {}

    /// As `uct::Domain::register_memory`.
    std::unique_ptr<uct::Registration> open(std::span<std::byte> memory, uct::Rights rights);

    std::optional<Mapped> find(std::uint32_t region) const noexcept;

    /// Throws `std::bad_alloc`.
    void subscribe(Listener& listener);
    void unsubscribe(Listener& listener) noexcept;

private:
    class Region;

    /// Does the atomics that come by another way than this domain.
    struct Loopback {
        explicit Loopback(const Fabric& fabric);
        ~Loopback();

        Endpoint endpoint;
        fi_addr_t itself;
        BufferPool pool;
        PoolBuffer* words = nullptr;
        bool broken = false; ///< an atomic may still be posted
    };

    SharedPin prepare_atomics(std::span<std::byte> memory);
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, const Pin& pin,
                      std::uint64_t& before) noexcept;
    void close(std::uint32_t region) noexcept;

    const Fabric& fabric_;

    mutable std::mutex mutex_;
    std::unordered_map<std::uint32_t, Mapped> mapped_;
    std::uint32_t last_region_ = 0;

    std::mutex listeners_mutex_; ///< taken before a port's lock
    std::vector<Listener*> listeners_;

    std::mutex loopback_mutex_;
    std::optional<Loopback> loopback_;
};

} // namespace weft::ofi
