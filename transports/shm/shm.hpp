#pragma once

#include "transports/shm/settings.hpp"

namespace weft::shm {

/// Adds shared memory to the inventory, with single copy if that is wanted and possible.
void add_domain(uct::Inventory& inventory, const Settings& settings, bool want_single_copy);

} // namespace weft::shm
