#pragma once

#include "ucs/clock.hpp"
#include "ucs/config/name_list.hpp"
#include "ucs/config/table_base.hpp"
#include "uct/registration_cache.hpp"

namespace weft::ofi {

struct Settings {
    ucs::config::NameList providers;
    ucs::config::NameList domains;
    bool counters = false;
    std::size_t pin_limit = 0;
    ucs::Duration keepalive{};
    ucs::Duration timeout{};
    ucs::Duration linger{};
    uct::CacheSettings cache;

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);
    static const ucs::config::TableBase& table();
};

} // namespace weft::ofi
