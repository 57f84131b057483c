#include "transports/shm/settings.hpp"

#include "transports/shm/segment.hpp"
#include "ucs/config/table.hpp"
#include "ucs/host.hpp"
#include "ucs/processor.hpp"

#include <bit>
#include <climits>

namespace weft::shm {

namespace {

namespace config = ucs::config;

const config::Table<Settings>& ring_table() {
    static const config::Table<Settings> table{
        "Shared memory",
        "SHM_",
        {
            config::count("MAX_RINGS", &Settings::max_rings, "16",
                          "How many busy peers get a ring of their own in a worker. The rest share "
                          "one queue.",
                          {0, most_rings}),
            config::size("RING_SIZE", &Settings::ring_size, "256K",
                         "Payload bytes that a ring holds, rounded up to a power of two.",
                         {2 * local::max_ring_payload, 64 * ucs::MiB}),
            config::auto_count(
                "LARGE_RINGS", &Settings::large_rings, "auto",
                "How many of them instead hold twice a core's cache, up to 4M. auto is 2 on "
                "AMD's processors, where that is faster, and otherwise 0.",
                {0, most_rings}),
            config::ternary("BYPASS_CACHE", &Settings::bypass_cache, "auto",
                            "Write payloads to memory, past the caches. auto does so for the peers "
                            "for which it measures that to be faster."),
        }};
    return table;
}

struct CmaSettings {
    std::size_t segment_size;
    unsigned max_iov;
    unsigned quota;
    unsigned pool_grow;
    unsigned pool_limit;
    bool set_ptracer;
};

const config::Table<CmaSettings>& cma_table() {
    static const config::Table<CmaSettings> table{
        "Single copy",
        "CMA_",
        {
            config::size("SEG_SIZE", &CmaSettings::segment_size, "256K",
                         "Bytes in one segment. Other work gets its turn between segments.",
                         {4 * ucs::KiB, ucs::GiB}),
            config::count("MAX_IOV", &CmaSettings::max_iov, "1024",
                          "Pieces of memory in one system call.", {1, IOV_MAX}),
            config::count("TX_QUOTA", &CmaSettings::quota, "1",
                          "Segments copied for one peer before the next peer gets its turn.",
                          {1, 1U << 20})
                .inherits("TX_QUOTA"),
            config::count("TX_BUFS_GROW", &CmaSettings::pool_grow, "16",
                          "Transfers that a worker's pool first makes room for. It then doubles.",
                          {1, 1U << 20}),
            config::count("TX_MAX_BUFS", &CmaSettings::pool_limit, "65536",
                          "The most transfers that a worker copies at once. Others go as messages.",
                          {1, 1U << 30}),
            config::boolean("SET_PTRACER", &CmaSettings::set_ptracer, "y",
                            "Where Yama's ptrace_scope is 1, let the processes of this job access "
                            "this one's memory (PR_SET_PTRACER), which single copy needs."),
        }};
    return table;
}

} // namespace

Settings Settings::read(const config::Source& source) {
    Settings settings = ring_table().read(source);
    settings.ring_size = std::bit_ceil(settings.ring_size);
    // A line has then left the reader's cache before it is written again, and needn't be fetched
    // from there. Many small rings have the same effect together.
    if (!settings.large_rings)
        settings.large_rings = ucs::processor::has_near_shared_cache() ? 2 : 0;
    settings.large_ring_size = std::max(
        settings.ring_size, std::min(std::bit_ceil(2 * ucs::core_cache_size()), 4 * ucs::MiB));
    if (!ucs::processor::can_bypass_caches)
        settings.bypass_cache = false;
    const CmaSettings cma = cma_table().read(source);
    settings.copy = {cma.segment_size, cma.max_iov, cma.quota, cma.pool_grow, cma.pool_limit};
    settings.set_ptracer = cma.set_ptracer;
    return settings;
}

std::vector<const config::TableBase*> Settings::tables() {
    return {&ring_table(), &cma_table()};
}

} // namespace weft::shm
