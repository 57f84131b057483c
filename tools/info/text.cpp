#include "tools/info/report.hpp"
#include "ucs/format.hpp"

#include <cmath>
#include <cstdio>

namespace weft::info {

namespace {

std::string text(const Json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string size(const Json& value) {
    return value.is_null() ? "inf" : ucs::format_size(value.get<std::size_t>());
}

template <class Show>
std::string joined(const Json& list, Show&& show) {
    std::string all;
    for (const auto& item : list.items())
        all += (all.empty() ? "" : ", ") + show(item.key(), item.value());
    return all.empty() ? "unknown" : all;
}

std::string joined(const Json& list) {
    return joined(list, [](const std::string&, const Json& value) { return text(value); });
}

std::string limits_of(const Json& entry) {
    return joined(entry["limits"], [](const std::string& name, const Json& bytes) {
        return name + " " + size(bytes);
    });
}

void print_host(const Json& host) {
    if (host.contains("error")) {
        line("Host: topology unknown: {}", text(host["error"]));
        return;
    }
    line("Host: packages {}, NUMA nodes {}, cores {}, threads {}; this process may use CPUs {}",
         text(host["packages"]), text(host["numa_nodes"]), text(host["cores"]),
         text(host["threads"]), text(host["allowed_cpus"]));
    const Json& caches = host["cache_bytes"];
    line("Caches: L1 {}, L2 {}, L3 {}", size(caches[0]), size(caches[1]), size(caches[2]));
}

void print_transport(const Json& entry) {
    line("");
    line("{}/{}", text(entry["transport"]), text(entry["device"]));
    line("  reach:        {}", text(entry["reach"]));
    if (entry.contains("addresses"))
        line("  addresses:    {}", joined(entry["addresses"]));
    line("  NUMA nodes:   {}", joined(entry["numa_nodes"]));
    line("  capabilities: {}", joined(entry["capabilities"]));
    line("  limits:       {}", limits_of(entry));
    if (entry.contains("model"))
        line("  model:        {} ns, {} MB/s", text(entry["model"]["latency_ns"]),
             text(entry["model"]["bandwidth_mb_s"]));
}

} // namespace

void print_version(const Json& version) {
    line("Weft {}, with the UCP API of UCX {}", text(version["weft"]), text(version["ucp_api"]));
    line("Address format {}, key format {}, wire format {}; compiler {}",
         text(version["address_format"]), text(version["key_format"]), text(version["wire_format"]),
         text(version["compiler"]));
    line("Libraries in {}", text(version["libraries"]));
}

void print_devices(const Json& host, const Json& memory_types, const Json& transports,
                   const Json& providers) {
    print_host(host);
    line("Memory types: {}", joined(memory_types, [](const std::string&, const Json& entry) {
             return text(entry["type"]) + (entry["usable"] ? "" : " (no driver)");
         }));
    for (const Json& entry : transports)
        if (entry["usable"])
            print_transport(entry);
    const char* heading = "\nProviders and domains, for WEFT_OFI_PROVIDER and WEFT_OFI_DOMAIN:\n";
    for (const Json& entry : providers) {
        std::fputs(std::exchange(heading, ""), stdout);
        line("  {:<14} {:<8} {}", text(entry["provider"]), text(entry["device"]), limits_of(entry));
    }
    heading = "\nNot usable:\n";
    for (const Json& entry : transports) {
        if (!entry["usable"]) {
            std::fputs(std::exchange(heading, ""), stdout);
            line("  {:<5} {}", text(entry["transport"]), text(entry["reason"]));
        }
    }
}

void print_endpoints(const Json& endpoints) {
    const char* gap = "";
    for (const Json& entry : endpoints) {
        std::fputs(std::exchange(gap, "\n"), stdout);
        line("Endpoint to {}{}", text(entry["peer"]),
             entry["peer_error_handling"] ? ", with peer error handling" : "");
        if (entry.contains("error")) {
            line("  {}", text(entry["error"]));
            continue;
        }
        line("  lanes: messages on {}, bulk data on {}", text(entry["lanes"]["messages"]),
             text(entry["lanes"]["bulk"]));
        for (const Json& range : entry["ranges"])
            line("  {:>8} .. {:<8} {:<5} {}", text(range["first"]),
                 range["last"].is_null() ? "inf" : text(range["last"]), text(range["transport"]),
                 text(range["protocol"]));
    }
}

void print_check(const Json& check) {
    for (const Json& trial : check["trials"]) {
        if (trial["works"])
            line("{:<16} works: {:.2f} us, {} MB/s{}", text(trial["transport"]),
                 trial["latency_ns"].get<double>() / 1e3, text(trial["bandwidth_mb_s"]),
                 trial["bulk"].is_null() ? "" : " by " + text(trial["bulk"]));
        else
            line("{:<16} FAILS", text(trial["transport"]));
        for (const Json& note : trial["notes"])
            line("    {}", text(note));
    }
    for (const Json& entry : check["missing"])
        line("{:<16} missing: {}", text(entry["transport"]), text(entry["reason"]));
    const char* heading = "\nTo change:\n";
    for (const Json& advice : check["advice"]) {
        std::fputs(std::exchange(heading, ""), stdout);
        line("  {}", text(advice));
    }
}

void print_profile(const Json& profile) {
    line("{:<24} {:<9} {:>10} {:>14} {:>11} {:>11} {:>10}", "Step", "Kind", "Count", "Bytes",
         "Total ms", "Own ms", "us each");
    for (const Json& step : profile["steps"]) {
        const double time = step["ns"];
        line("{:<24} {:<9} {:>10} {:>14} {:>11.3f} {:>11.3f} {:>10.3f}", text(step["step"]),
             text(step.at("category")), text(step["count"]), text(step["bytes"]), time / 1e6,
             step["own_ns"].get<double>() / 1e6,
             time / 1e3 / std::max(step["count"].get<double>(), 1.0));
    }
    double most = 1;
    for (const Json& range : profile["message_sizes"])
        most = std::max(most, range["count"].get<double>());
    line("");
    line("{:<24} {:>10}", "Message size", "Count");
    for (const Json& range : profile["message_sizes"])
        line("{:>10} .. {:<10} {:>10} {}", text(range["first"]), text(range.at("last")),
             text(range["count"]),
             std::string(std::lround(std::ceil(40 * range["count"].get<double>() / most)), '#'));
    if (profile["dropped_events"] != 0) {
        line("");
        line("The traces lack the {} oldest events, which these totals include; to keep them, "
             "raise WEFT_PROFILE_EVENTS.",
             text(profile["dropped_events"]));
    }
}

} // namespace weft::info
