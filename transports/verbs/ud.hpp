#pragma once

#include "transports/verbs/port.hpp"

namespace weft::verbs {

/// Ports whose messages all go over their links.
PortConfig ud_config(const Device& device);

} // namespace weft::verbs
