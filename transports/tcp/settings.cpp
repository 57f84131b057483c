#include "transports/tcp/settings.hpp"

#include "ucs/config/table.hpp"

namespace weft::tcp {

namespace {

namespace config = ucs::config;
using namespace std::chrono_literals;

const config::Table<Settings>& tcp_table() {
    static const config::Table<Settings> table{
        "TCP",
        "TCP_",
        {
            config::port_range(
                "PORT_RANGE", &Settings::ports, "0",
                "Ports to listen on, or 0 for any. Each worker on a host takes one."),
            config::time(
                "CONNECT_TIMEOUT", &Settings::connect_timeout, "20s",
                "How long a peer's host may take to accept a connection, and a connection "
                "to us to pass the handshake. A shortage of descriptors, memory or ports may last "
                "15 times as long, and so may a stopped peer's silence if error handling is on.",
                {10ms, 24h}),
            config::time("KEEPIDLE", &Settings::keepalive, "20s",
                         "Silence after which the kernel probes a peer's host. It gives up after "
                         "about twice this.")
                .inherits("KEEPALIVE_INTERVAL"),
            config::time("LINGER", &Settings::linger, "10s",
                         "How long ucp_cleanup waits for peers' hosts to acknowledge the last "
                         "bytes that its workers sent."),
        }};
    return table;
}

} // namespace

Settings Settings::read(const config::Source& source) {
    return tcp_table().read(source);
}

const config::TableBase& Settings::table() {
    return tcp_table();
}

} // namespace weft::tcp
