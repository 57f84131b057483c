#pragma once

#include "uct/port.hpp"

#include <weft/transport.h>

namespace weft::module {

/// Presents a module's calls as a `uct::Domain`. Throws `ucs::Error` if they are incomplete.
std::unique_ptr<uct::Domain> make_domain(std::string name, const weft_transport_t* given);

} // namespace weft::module
