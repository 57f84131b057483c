#pragma once

#include "transports/ofi/regions.hpp"

#include <unordered_set>

namespace weft::ofi {

/// The application's memory that a port has opened to its peers: mapped regions, from when one is
/// first asked for, and the exposed buffers of transfers. Every call needs the port's lock.
class Exposures {
public:
    using Holders = std::unordered_set<ucs::SlotId>;

    Exposures(Endpoint& endpoint, const Regions& regions) noexcept
        : endpoint_(endpoint), regions_(regions) {}

    Lease lease(std::uint32_t region, ucs::SlotId holder) noexcept;

    /// Gives the channels that have a lease.
    Holders close_region(std::uint32_t region) noexcept;

    /// Nothing if the bytes can't be registered.
    std::optional<ExposureWords> open_exposure(std::span<std::byte> bytes) noexcept;
    void close_exposure(std::uint32_t number) noexcept { exposures_.erase(number); }

    void close_all() noexcept {
        leased_.clear();
        exposures_.clear();
    }

private:
    struct Leased {
        SharedPin pin; ///< null if it is out of reach
        Holders holders;
    };

    Endpoint& endpoint_;
    const Regions& regions_;
    std::unordered_map<std::uint32_t, Leased> leased_;
    std::unordered_map<std::uint32_t, SharedPin> exposures_;
    std::uint32_t last_exposure_ = 0;
};

} // namespace weft::ofi
