#pragma once

#include "ucs/clock.hpp"
#include "ucs/config/source.hpp"
#include "ucs/config/table_base.hpp"

#include <algorithm>

namespace weft::tcp {

struct Settings {
    ucs::config::PortRange ports;
    ucs::Duration connect_timeout{};
    ucs::Duration keepalive{};
    ucs::Duration linger{};

    /// How long a connection waits for a shortage to pass, or for a stopped peer whose failure
    /// somebody handles. By default it outlasts the minute for which a closed port stays taken.
    ucs::Duration long_timeout() const noexcept {
        constexpr int factor = 15;
        return std::min(connect_timeout, ucs::Duration::max() / factor) * factor;
    }

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);
    static const ucs::config::TableBase& table();
};

} // namespace weft::tcp
