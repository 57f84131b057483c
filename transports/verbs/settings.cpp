#include "transports/verbs/settings.hpp"

#include "ucs/config/table.hpp"

namespace weft::verbs {

namespace {

const ucs::config::Table<Settings>& verbs_table() {
    namespace config = ucs::config;
    using namespace std::chrono_literals;
    static const config::Table<Settings> table{
        "InfiniBand and RoCE",
        "",
        {
            config::auto_count("IB_GID_INDEX", &Settings::gid_index, "auto",
                               "The port's address to use. On RoCE, auto takes a routable one of "
                               "version 2, IPv4 first. On InfiniBand, it addresses peers by LID.",
                               {0, 255}),
            config::auto_count("IB_SL", &Settings::service_level, "auto",
                               "The service level; auto is 0.", {0, 15}),
            config::auto_count(
                "IB_TRAFFIC_CLASS", &Settings::traffic_class, "auto",
                "The traffic class, on RoCE four times the DSCP plus the ECN bits. On RoCE v2, "
                "auto is the port's global class in sysfs, or else 106. Elsewhere it is 0.",
                {0, 255}),
            config::auto_count("IB_PKEY", &Settings::partition_key, "auto",
                               "The partition, such as 0x8001; auto is the first that the port is "
                               "a full member of.",
                               {0, 0xffff}),
            config::count("IB_RX_QUEUE_LEN", &Settings::receive_buffers, "1024",
                          "Receive buffers of a worker on a device, at most. Each peer adds 128.",
                          {16, 16384}),
            config::size("IB_PIN_LIMIT", &Settings::pin_limit, "4G",
                         "Memory that ucp_mem_map pins in one call. A larger region is paged on "
                         "demand if the device can, and otherwise reached by messages."),
            config::boolean("IB_MEMORY_WINDOWS", &Settings::memory_windows, "y",
                            "Open a large message to its receiver through a memory window, if the "
                            "device has them. Otherwise it is registered for each transfer."),
            config::ternary(
                "IB_PCI_RELAXED_ORDERING", &Settings::relaxed_ordering, "auto",
                "Let the bus reorder a device's accesses to the buffers of messages, puts and "
                "gets; auto is y. Memory that peers can write to always keeps its order."),
            config::time("IB_KEEPALIVE", &Settings::keepalive, "1s",
                         "Silence after which a peer is probed. Without peer error handling, 15 "
                         "times this.")
                .inherits("KEEPALIVE_INTERVAL"),
            config::time("IB_LINGER", &Settings::linger, "5s",
                         "How long destroying a worker waits for peers to acknowledge its last "
                         "messages."),
            config::auto_size(
                "RC_SEG_SIZE", &Settings::rc_segment, "auto",
                "Payload bytes in one message, of which 8K at most are used. With auto "
                "that many, or one packet on Soft-RoCE, which can fail to repeat more.",
                {256, SIZE_MAX}),
            config::time("RC_TIMEOUT", &Settings::rc_timeout, "500ms",
                         "How long the device waits for an acknowledgement. It tries 8 times.",
                         {8us, 1h}),
            config::count("RC_MAX_PEERS", &Settings::rc_max_peers, "256",
                          "Peers that a worker reaches by RC on one device. Further ones get UD, "
                          "if both sides allow it. A low ulimit -l lowers it."),
            config::time(
                "UD_TIMEOUT", &Settings::ud_timeout, "8s",
                "How long a peer may answer no datagram, under peer error handling. One that "
                "computes does answer; one that is stopped doesn't.",
                {100ms, 24h}),
        }};
    return table;
}

} // namespace

Settings Settings::read(const ucs::config::Source& source) {
    Settings settings = verbs_table().read(source);
    settings.cache = uct::CacheSettings::read(source);
    return settings;
}

std::vector<const ucs::config::TableBase*> Settings::tables() {
    return {&verbs_table(), &uct::CacheSettings::table()};
}

} // namespace weft::verbs
