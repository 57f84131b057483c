#pragma once

#include "transports/local/single_copy.hpp"
#include "uct/inventory.hpp"

namespace weft::shm {

struct Settings {
    unsigned max_rings = 0;
    std::size_t ring_size = 0;           ///< a power of two
    std::optional<unsigned> large_rings; ///< always set by `read`
    std::size_t large_ring_size = 0;     ///< likewise
    std::optional<bool> bypass_cache;
    bool set_ptracer = false;
    local::CopyLimits copy;

    /// Throws `ucs::Error` on a bad value.
    static Settings read(const ucs::config::Source& source);

    static std::vector<const ucs::config::TableBase*> tables();
};

} // namespace weft::shm
