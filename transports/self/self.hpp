#pragma once

#include "uct/port.hpp"

namespace weft::self {

/// The transport from a worker to itself.
std::unique_ptr<uct::Domain> make_domain();

} // namespace weft::self
