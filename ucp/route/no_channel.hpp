#pragma once

#include "uct/channel.hpp"

namespace weft::ucp {

/// Stands in for the lane of a peer that has none. It is always busy.
uct::Channel& no_channel() noexcept;

} // namespace weft::ucp
