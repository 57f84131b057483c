#include "transports/ofi/exposures.hpp"

#include "ucs/log.hpp"

namespace weft::ofi {

Lease Exposures::lease(std::uint32_t region, ucs::SlotId holder) noexcept {
    const std::optional<Regions::Mapped> mapped = regions_.find(region);
    if (!mapped)
        return {.region = region, .state = Lease::State::closed};
    try {
        const auto [entry, is_new] = leased_.try_emplace(region);
        auto& [pin, holders] = entry->second;
        holders.insert(holder);
        try {
            if (is_new)
                pin = endpoint_.pin_exactly(mapped->memory, mapped->access);
        } catch (const ucs::Error& error) {
            ucs::log::warn_once(ucs::format(
                "peers reach a mapped region by messages, which is slower: {}", error.what()));
        }
        if (pin)
            return {pin->key, pin->origin, region, Lease::State::open};
    } catch (const std::bad_alloc&) {
        // Peers then reach the region by messages.
    }
    return {.region = region, .state = Lease::State::out_of_reach};
}

Exposures::Holders Exposures::close_region(std::uint32_t region) noexcept {
    const auto entry = leased_.extract(region);
    return entry.empty() ? Holders() : std::move(entry.mapped().holders);
}

std::optional<ExposureWords> Exposures::open_exposure(std::span<std::byte> bytes) noexcept {
    const SharedPin pin = endpoint_.pin_for_transfer(bytes, FI_REMOTE_READ);
    if (!pin)
        return std::nullopt;
    try {
        while (!exposures_.emplace(++last_exposure_, pin).second) {
        }
    } catch (const std::bad_alloc&) {
        return std::nullopt;
    }
    return ExposureWords{pin->remote_address(bytes.data()), pin->key, 0, last_exposure_};
}

} // namespace weft::ofi
