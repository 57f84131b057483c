// Takes the transport's place in a build without rdma-core's headers.

#include "transports/verbs/verbs.hpp"

namespace weft::verbs {

void add_domains(uct::Inventory& inventory, Wanted wanted, const Settings& /*settings*/,
                 const ucs::config::NameList& /*devices*/,
                 const std::string& /*devices_as_typed*/) {
    for (const auto& [name, is_wanted] : {std::pair("rc", wanted.rc), std::pair("ud", wanted.ud)})
        if (is_wanted)
            inventory.refusals.push_back(
                {name, "Weft was built without it; install libibverbs-dev and build again"});
}

} // namespace weft::verbs
