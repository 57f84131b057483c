#pragma once

#include "uct/inventory.hpp"

/// Transports that are built apart from Weft, against `weft/transport.h`, and found at run time.
namespace weft::module {

struct File {
    std::string name; ///< of its transport
    std::string path;
};

/// Lists the modules, and loads none. Of two with one name, it is the one in the earlier folder.
std::vector<File> find_all(const ucs::config::Source& source);

/// Adds the module's domain, or the reason why it has none.
void add_domain(uct::Inventory& inventory, const File& file);

const ucs::config::TableBase& settings_table();

} // namespace weft::module
