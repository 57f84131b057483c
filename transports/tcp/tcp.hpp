#pragma once

#include "transports/tcp/settings.hpp"
#include "ucs/config/name_list.hpp"
#include "uct/inventory.hpp"

namespace weft::tcp {

/// Adds a domain for each interface that is up, has an address and is in `devices`, and a refusal
/// for each other one. `devices_as_typed` cites that setting. Opens no port.
void add_domains(uct::Inventory& inventory, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed);

} // namespace weft::tcp
