#pragma once

#include "transports/ofi/library.hpp"
#include "transports/ofi/settings.hpp"

#include <vector>

namespace weft::ofi {

/// A domain of a provider that has all that Weft needs.
struct Offer {
    std::string_view provider() const noexcept { return info->fabric_attr->prov_name; }
    std::string_view domain() const noexcept { return info->domain_attr->name; }

    /// The provider without the utility layer over it: `tcp` for `tcp;ofi_rxm`.
    std::string_view core() const noexcept { return provider().substr(0, provider().find(';')); }

    bool is_shared_memory() const noexcept { return core() == "shm" || core() == "sm2"; }

    std::vector<std::pair<std::string, std::size_t>> limits() const;

    Handle<fi_info> info;
};

/// In libfabric's order of preference. It needs the library.
std::vector<Offer> list_offers();

/// Whether this host has a device that only libfabric drives well. It loads nothing.
bool host_has_own_fabric() noexcept;

/// The providers that the settings allow, the best first. Unless `any_kind`, or they are named,
/// those are only the providers of such devices. Throws `ucs::Error` if the names match nothing.
std::vector<std::string_view> choose_providers(std::span<const Offer> offers,
                                               const Settings& settings, bool any_kind);

/// `a, b, c`, each once.
std::string name_providers(std::span<const Offer> offers);

} // namespace weft::ofi
