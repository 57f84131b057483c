#pragma once

#include "ucs/clock.hpp"
#include "ucs/config/table_base.hpp"
#include "uct/registration_cache.hpp"

#include <optional>
#include <vector>

namespace weft::verbs {

struct Settings {
    std::optional<unsigned> gid_index;
    std::optional<unsigned> service_level;
    std::optional<unsigned> traffic_class;
    std::optional<unsigned> partition_key;
    unsigned receive_buffers = 0;
    std::size_t pin_limit = 0;
    bool memory_windows = false;
    std::optional<bool> relaxed_ordering;
    ucs::Duration keepalive{};
    ucs::Duration linger{};
    std::optional<std::size_t> rc_segment;
    ucs::Duration rc_timeout{};
    unsigned rc_max_peers = 0;
    ucs::Duration ud_timeout{};
    uct::CacheSettings cache;

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);
    static std::vector<const ucs::config::TableBase*> tables();
};

} // namespace weft::verbs
