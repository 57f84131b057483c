// Takes the transport's place in a build without libfabric's headers.

#include "transports/ofi/ofi.hpp"

namespace weft::ofi {

void add_domains(uct::Inventory& inventory, bool /*named*/, const Settings& /*settings*/,
                 const ucs::config::NameList& /*devices*/,
                 const std::string& /*devices_as_typed*/) {
    inventory.refusals.push_back(
        {"ofi", "Weft was built without it; install libfabric-dev and build again"});
}

std::vector<uct::Alternative> list_alternatives() {
    return {};
}

} // namespace weft::ofi
