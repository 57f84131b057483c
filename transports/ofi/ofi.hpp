#pragma once

#include "transports/ofi/settings.hpp"
#include "uct/inventory.hpp"

namespace weft::ofi {

/// Adds the domains of one provider, or else refusals. Unless `named`, or a provider is, that is
/// only for a fabric that no other transport serves, and nothing is loaded on a host without one.
/// Throws `ucs::Error` if the names of providers or domains match nothing.
void add_domains(uct::Inventory& inventory, bool named, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed);

/// All that the settings could choose from. Empty without libfabric.
std::vector<uct::Alternative> list_alternatives();

} // namespace weft::ofi
