#pragma once

#include "ucs/clock.hpp"
#include "ucs/config/source.hpp"
#include "ucs/config/table_base.hpp"

namespace weft::tcp {

struct Settings {
    ucs::config::PortRange ports;
    ucs::Duration connect_timeout{};
    ucs::Duration keepalive{};
    ucs::Duration linger{};

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);
    static const ucs::config::TableBase& table();
};

} // namespace weft::tcp
