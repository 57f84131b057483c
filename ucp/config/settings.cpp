#include "ucp/config/settings.hpp"

#include "ucs/config/table.hpp"
#include "ucs/config/unknown.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/profile.hpp"
#include "uct/inventory.hpp"

namespace weft::ucp {

namespace {

namespace config = ucs::config;

const config::Table<Settings>& protocol_table() {
    static const config::Table<Settings> table{
        "Protocols",
        "",
        {
            config::threshold("RNDV_THRESH", &Settings::rendezvous_from, "auto",
                              "Messages of this size and up stay with the sender until they are "
                              "matched."),
            config::choice("RNDV_SCHEME", &Settings::scheme, "auto",
                           "How their data then moves, where there is a choice: get_zcopy (the "
                           "receiver copies it once), put_zcopy (both sides copy a part), am "
                           "(pipelined messages), or auto.",
                           {{"auto", Scheme::automatic},
                            {"get_zcopy", Scheme::read},
                            {"get_ppln", Scheme::read},
                            {"rkey_ptr", Scheme::read},
                            {"put_zcopy", Scheme::assisted},
                            {"put_ppln", Scheme::assisted},
                            {"am", Scheme::messages}}),
            config::count("MAX_RNDV_RAILS", &Settings::max_rails, "2",
                          "Network devices that one such message is striped over, in proportion "
                          "to their speed.",
                          {1, most_rails})
                .inherits("MAX_RNDV_LANES"),
            config::boolean("FAILOVER", &Settings::failover, "y",
                            "On TCP and RC, keep each message until the peer's host has it, and "
                            "move to another path or connect again when a path fails."),
            config::time("FAILOVER_TIMEOUT", &Settings::failover_timeout, "1s",
                         "How long a path may leave data unacknowledged before another path that "
                         "answers takes over."),
            config::choice(
                "ATOMIC_MODE", &Settings::atomics, "cpu",
                "Who does the 8-byte atomics on mapped memory: cpu, or a network device, whose "
                "atomics are atomic only with one another. guess and auto mean cpu.",
                {{"cpu", AtomicMode::cpu},
                 {"device", AtomicMode::device},
                 {"guess", AtomicMode::cpu},
                 {"auto", AtomicMode::cpu}}),
            config::size("UNEXPECTED_LIMIT", &Settings::unexpected_limit, "512M",
                         "Memory that a worker spends on messages that nobody has asked for yet. "
                         "Past it, payloads stay with their senders."),
            config::count("TX_QUOTA", &Settings::quota, "64",
                          "Queued fragments sent to one peer before the next peer gets its turn.",
                          {1, 1U << 20}),
            config::count("COLL_MAX_SEGMENTS", &Settings::collective_segments, "32",
                          "Communicators, or subsets of a team, whose collectives have shared "
                          "memory at one time. Further ones use messages.",
                          {0, 1U << 20}),
            config::ternary(
                "YIELD", &Settings::yield, "auto",
                "Give up the CPU after each run of empty polls. With auto, that is when "
                "processes outnumber their CPUs, and otherwise at growing intervals."),
            config::ternary(
                "PROGRESS_THREAD", &Settings::progress_thread, "auto",
                "Once memory is mapped, give each worker a thread that serves its peers' "
                "one-sided operations while the program is not calling progress. With "
                "auto, in a context that asks for RMA or atomics."),
            config::boolean(
                "MEMTYPE_DETECT", &Settings::find_memory_types, "y",
                "Load the CUDA driver if the program could use it, and look up each buffer that "
                "comes without a memory type. With n, those are host memory."),
            config::boolean("INSPECT", &Settings::inspect, "y",
                            "Keep a sleeping thread and a local socket, through which weft_info "
                            "--pid shows this process's workers to its own user."),
            config::choice("PROTO_INFO", &Settings::proto_info, "n",
                           "Print each distinct plan once for each context, and at clean-up what "
                           "each transport "
                           "carried and which collectives ran.",
                           {{"y", true},
                            {"n", false},
                            {"yes", true},
                            {"no", false},
                            {"on", true},
                            {"off", false},
                            {"1", true},
                            {"0", false},
                            {"true", true},
                            {"false", false},
                            {"used", true},
                            {"auto", false}}),
        }};
    return table;
}

} // namespace

Settings Settings::read(const config::Source& source) {
    return protocol_table().read(source);
}

std::vector<const config::TableBase*> all_settings() {
    std::vector<const config::TableBase*> tables = uct::transport_settings();
    tables.insert(tables.end(), {&protocol_table(), &ucs::log::settings_table(),
                                 &ucs::profile::settings_table(), &config::general_table()});
    return tables;
}

config::Source load_settings(std::string_view prefix, std::string_view filename) {
    config::Source source = config::Source::load(prefix, filename);
    ucs::log::configure(source);
    const std::vector<const config::TableBase*> tables = all_settings();
    for (const config::TableBase* table : tables)
        table->check(source);
    config::warn_about_unknown(tables, source);
    return source;
}

void modify_setting(config::Source& source, std::string_view name, std::string_view value) {
    const std::vector<const config::TableBase*> tables = all_settings();
    if (config::classify(tables, name) == config::NameClass::unknown)
        throw ucs::Error(UCS_ERR_NO_ELEM, "there is no setting {}; the nearest is {}",
                         ucs::quoted(name), config::nearest_name(tables, name));
    config::Source modified = source;
    modified.set(name, value);
    for (const config::TableBase* table : tables)
        table->check(modified);
    source = std::move(modified);
}

} // namespace weft::ucp
