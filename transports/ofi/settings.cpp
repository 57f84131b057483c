#include "transports/ofi/settings.hpp"

#include "ucs/config/table.hpp"

namespace weft::ofi {

namespace {

const ucs::config::Table<Settings>& ofi_table() {
    namespace config = ucs::config;
    using namespace std::chrono_literals;
    static const config::Table<Settings> table{
        "libfabric",
        "OFI_",
        {
            config::names("PROVIDER", &Settings::providers, "all",
                          "Providers to choose from, the best first, or after ^ to avoid, such as "
                          "cxi or tcp;ofi_rxm. One is used."),
            config::names("DOMAIN", &Settings::domains, "all",
                          "Its domains to use, or after ^ to avoid, such as cxi0 or eth*. With "
                          "all, WEFT_NET_DEVICES chooses."),
            config::boolean("COUNTERS", &Settings::counters, "y",
                            "Track short puts by a counter, if the provider has them, until an "
                            "endpoint asks for peer error handling."),
            config::size("PIN_LIMIT", &Settings::pin_limit, "4G",
                         "The largest mapped region that a provider is asked to pin. A larger one "
                         "is reached by messages."),
            config::time("KEEPALIVE", &Settings::keepalive, "1s",
                         "Silence after which a peer is probed. Without peer error handling, 15 "
                         "times this.")
                .inherits("KEEPALIVE_INTERVAL"),
            config::time(
                "TIMEOUT", &Settings::timeout, "8s",
                "How long a peer may then fail to answer, under peer error handling. One that "
                "computes does answer; one that is stopped doesn't.",
                {500ms, 24h}),
            config::time("LINGER", &Settings::linger, "5s",
                         "How long destroying a worker waits for peers to acknowledge its last "
                         "messages."),
        }};
    return table;
}

} // namespace

Settings Settings::read(const ucs::config::Source& source) {
    Settings settings = ofi_table().read(source);
    settings.cache = uct::CacheSettings::read(source);
    return settings;
}

const ucs::config::TableBase& Settings::table() {
    return ofi_table();
}

} // namespace weft::ofi
