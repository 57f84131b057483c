#pragma once

#include "ucs/config/table.hpp"

namespace weft::test {

enum class Scheme { automatic, get, put };

/// One setting of each kind.
struct Sample {
    ucs::config::NameList transports;
    ucs::config::NameList devices;
    ucs::config::Threshold threshold;
    std::size_t segment;
    std::size_t limit;
    std::optional<std::size_t> buffer;
    unsigned quota;
    std::chrono::nanoseconds interval;
    bool info;
    std::optional<bool> huge_pages;
    Scheme scheme;
    std::string label;
    ucs::config::PortRange ports;

    bool operator==(const Sample&) const = default;
};

inline const ucs::config::Table<Sample>& sample_table() {
    namespace config = ucs::config;
    static const config::Table<Sample> table{
        "Sample",
        "",
        {
            config::names("TLS", &Sample::transports, "all", "Transports."),
            config::names("NET_DEVICES", &Sample::devices, "all", "Devices."),
            config::threshold("RNDV_THRESH", &Sample::threshold, "auto", "A threshold."),
            config::size("CMA_SEG_SIZE", &Sample::segment, "256K", "A size.", {4096, 1 << 30}),
            config::size("LIMIT", &Sample::limit, "1M", "Any size."),
            config::auto_size("BUFFER", &Sample::buffer, "8K", "A size or auto.", {64, 1 << 20}),
            config::count("CMA_TX_QUOTA", &Sample::quota, "1", "A count.", {1, 1024})
                .inherits("TX_QUOTA"),
            config::time("KEEPALIVE_INTERVAL", &Sample::interval, "20s", "A time."),
            config::boolean("PROTO_INFO", &Sample::info, "n", "A boolean."),
            config::ternary("HUGE_PAGES", &Sample::huge_pages, "n", "A ternary."),
            config::choice("RNDV_SCHEME", &Sample::scheme, "auto", "A choice.",
                           {{"auto", Scheme::automatic},
                            {"get", Scheme::get},
                            {"get_zcopy", Scheme::get},
                            {"put", Scheme::put}}),
            config::text("LABEL", &Sample::label, "", "Text."),
            config::port_range("TCP_PORT_RANGE", &Sample::ports, "0", "Ports."),
        }};
    return table;
}

} // namespace weft::test
