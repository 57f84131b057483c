#include "tools/info/report.hpp"

#include "ucp/worker/worker.hpp"
#include "ucs/installation.hpp"
#include "ucs/topology/topology.hpp"

#include <limits>

namespace weft::info {

namespace {

namespace topology = ucs::topology;

class Deaf final : public uct::Receiver {
    bool on_message(uct::Channel&, const uct::Message&) noexcept override { return true; }
    void on_failure(uct::Channel&, ucs::Status) noexcept override {}
};

Json unusable(std::string_view transport, std::string_view reason) {
    return {{"transport", transport}, {"usable", false}, {"reason", reason}};
}

Json usable(std::string_view transport, const uct::Attributes& attributes) {
    const topology::Topology& machine = topology::host(
        attributes.is_on_host() ? topology::Scope::cpus : topology::Scope::cpus_and_devices);
    // Memory has no place of its own: pages go to the node of whoever touches them first.
    const std::optional<unsigned> node = machine.numa_node_of(attributes.device);
    return {{"transport", transport},
            {"usable", true},
            {"device", attributes.device},
            {"reach", attributes.is_on_host() ? "host" : "network"},
            {"numa_nodes",
             node ? std::vector{*node} : machine.numa_nodes_of(topology::CpuSet::of_process())}};
}

void add_domain(Json& list, const uct::Domain& domain) {
    const uct::Attributes& attributes = domain.attributes();
    const bool separate_bulk = !attributes.bulk.empty() && attributes.bulk != attributes.transport;
    try {
        Deaf receiver;
        domain.open_port(receiver, {});
    } catch (const ucs::Error& error) {
        list.push_back(unusable(attributes.label(), error.what()));
        if (separate_bulk)
            list.push_back(unusable(attributes.bulk,
                                    ucs::format("it works only with {}", attributes.transport)));
        return;
    }
    Json entry = usable(attributes.transport, attributes);
    entry["capabilities"] = {"messages", "wake-up"};
    if (attributes.bulk == attributes.transport)
        entry["capabilities"].push_back("bulk read");
    if (attributes.maps_memory)
        entry["capabilities"].push_back("mapped memory");
    if (attributes.gathers)
        entry["capabilities"].push_back("buffer to buffer");
    if (const std::vector<std::string> addresses = domain.addresses(); !addresses.empty())
        entry["addresses"] = addresses;
    entry["limits"] = {{"header", uct::max_header}, {"payload", attributes.max_payload}};
    for (const auto& [name, limit] : domain.limits())
        entry["limits"][name] = limit;
    entry["model"] = {{"latency_ns", std::lround(attributes.latency * 1e9)},
                      {"bandwidth_mb_s", std::lround(attributes.bandwidth / 1e6)}};
    list.push_back(entry);
    if (!separate_bulk)
        return;
    entry = usable(attributes.bulk, attributes);
    entry["capabilities"] = {"bulk read", "put", "get"};
    if (attributes.copier == uct::Copier::both_cpus)
        entry["capabilities"].push_back("both sides copy");
    if (attributes.device_atomics)
        entry["capabilities"].push_back("atomics");
    entry["limits"] = {{"transfer", attributes.max_bulk}};
    list.push_back(entry);
}

Json describe_endpoint(std::string_view peer, ucp::Worker& from, const ucp::Worker& to,
                       bool guarded) {
    Json entry{{"peer", peer}, {"peer_error_handling", guarded}};
    try {
        const ucp::Plan& plan = from.peers.open(to.address(false), {.guarded = guarded}).plan();
        entry["lanes"] = {{"messages", plan.attributes.transport},
                          {"bulk", plan.bulk ? plan.attributes.bulk : plan.attributes.transport}};
        for (const ucp::Plan::Range& range : plan.ranges()) {
            const bool open_ended = range.last == std::numeric_limits<std::size_t>::max();
            entry["ranges"].push_back({{"first", range.first},
                                       {"last", open_ended ? Json() : Json(range.last)},
                                       {"transport", range.transport},
                                       {"protocol", range.protocol}});
        }
    } catch (const ucs::Error& error) {
        entry["error"] = error.what();
    }
    return entry;
}

} // namespace

Json version() {
    return {{"weft", WEFT_VERSION},
            {"ucp_api", ucs::format("{}.{}", UCP_API_MAJOR, UCP_API_MINOR)},
            {"address_format", ucp::Address::version},
            {"key_format", ucp::Key::version},
            {"wire_format", ucp::wire::version},
            {"compiler", __VERSION__},
            {"libraries", ucs::installation::library_folder()}};
}

Json host() {
    const topology::Topology& machine = topology::host();
    if (!machine.problem.empty())
        return {{"error", machine.problem}};
    return {{"packages", machine.packages.size()},
            {"numa_nodes", machine.numa_nodes.size()},
            {"cores", machine.cores.size()},
            {"threads", machine.pus.size()},
            {"cache_bytes", {machine.cache_size(1), machine.cache_size(2), machine.cache_size(3)}},
            {"allowed_cpus", topology::CpuSet::of_process().to_string()}};
}

Json transports(const ucs::config::Source& source) {
    const uct::Inventory inventory = uct::take_inventory(source);
    Json list = Json::array();
    for (const auto& domain : inventory.domains)
        add_domain(list, *domain);
    for (const uct::Refusal& refusal : inventory.refusals)
        list.push_back(unusable(refusal.transport, refusal.reason));
    return list;
}

Json providers() {
    Json list = Json::array();
    for (const uct::Alternative& alternative : uct::list_alternatives()) {
        Json entry{{"transport", alternative.transport},
                   {"provider", alternative.provider},
                   {"device", alternative.device}};
        for (const auto& [name, limit] : alternative.limits)
            entry["limits"][name] = limit;
        list.push_back(entry);
    }
    return list;
}

Json memory_types() {
    const uct::MemoryDriver* driver = uct::load_memory_driver();
    Json list{{{"type", "host"}, {"usable", true}}};
    for (const auto& [type, name] : {std::pair(UCS_MEMORY_TYPE_CUDA, "cuda"),
                                     std::pair(UCS_MEMORY_TYPE_CUDA_MANAGED, "cuda-managed")})
        list.push_back({{"type", name}, {"usable", driver != nullptr && driver->serves(type)}});
    return list;
}

Json settings(const ucs::config::Source& source) {
    const auto unless_empty = [](const std::string& text) {
        return text.empty() ? Json() : Json(text);
    };
    Json list = Json::array();
    for (const ucs::config::TableBase* table : ucp::all_settings())
        for (const ucs::config::Description& setting : table->describe(source))
            list.push_back({{"name", "WEFT_" + setting.name},
                            {"value", setting.value},
                            {"default", setting.default_value},
                            {"set_by", unless_empty(setting.origin)},
                            {"inherits", unless_empty(setting.parent)},
                            {"group", table->title()},
                            {"syntax", setting.syntax},
                            {"help", setting.help}});
    return list;
}

Json endpoints(const ucs::config::Source& source) {
    ucp::Settings settings = ucp::Settings::read(source);
    settings.proto_info = false;
    ucp::Context context({.features = UCP_FEATURE_TAG}, settings, uct::take_inventory(source));
    ucp::Worker worker(context, {});
    const ucp::Worker neighbour(context, {});
    return {describe_endpoint("the same worker", worker, worker, false),
            describe_endpoint("a worker on this host", worker, neighbour, false),
            describe_endpoint("a worker on this host", worker, neighbour, true)};
}

} // namespace weft::info
