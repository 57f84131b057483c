#pragma once

#include "transports/verbs/settings.hpp"
#include "ucs/config/name_list.hpp"
#include "uct/inventory.hpp"

namespace weft::verbs {

struct Wanted {
    bool rc;
    bool ud;
};

/// Adds domains for each active port that `devices` allows, or else refusals. It loads nothing on a
/// host without such a device.
void add_domains(uct::Inventory& inventory, Wanted wanted, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed);

} // namespace weft::verbs
