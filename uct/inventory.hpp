#pragma once

#include "uct/port.hpp"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace weft::ucs::config {
class Source;
class TableBase;
} // namespace weft::ucs::config

namespace weft::uct {

/// A transport that exists but can't be used, and why.
struct Refusal {
    std::string transport;
    std::string reason;
};

/// What this host and the settings leave to choose from.
struct Inventory {
    std::string selection; ///< the settings that chose it, as a user would type them
    std::vector<std::unique_ptr<Domain>> domains;
    std::vector<Refusal> refusals;
    bool self_is_implied = false; ///< it was not asked for, and can't be a worker's only transport
};

/// A provider and device that a setting could give a transport, in place of those that it has.
struct Alternative {
    std::string transport;
    std::string provider;
    std::string device;
    std::vector<std::pair<std::string, std::size_t>> limits;
};

// The functions below are all that the layers above know of the transports. The registry
// defines them.

/// Opens no port. Throws `ucs::Error` on a bad setting.
Inventory take_inventory(const ucs::config::Source& source);

/// Whether the selection of transports includes shared memory. It looks for no device.
bool allows_shared_memory(const ucs::config::Source& source);

/// For people: it loads whatever it takes to find them.
std::vector<Alternative> list_alternatives();

std::vector<const ucs::config::TableBase*> transport_settings();

} // namespace weft::uct
