#pragma once

#include "transports/verbs/port.hpp"

namespace weft::verbs {

/// Ports whose messages all go over their links.
PortShape ud_shape(const Device& device);

} // namespace weft::verbs
