#include "tests/protocol/support/variant.hpp"

#include "tests/support/module.hpp"

namespace weft::test {

Variant Variant::with(const Settings& more) const {
    Variant changed = *this;
    changed.settings.insert(changed.settings.end(), more.begin(), more.end());
    return changed;
}

bool Variant::is_network() const {
    return transport() == "tcp" || is_rdma();
}

bool Variant::is_rdma() const {
    return transport() == "rc" || transport() == "ud" || transport() == "ofi";
}

bool Variant::shares_memory() const {
    return !is_network() && module_under_test().empty();
}

std::string Variant::transport() const {
    return !settings.empty() && settings.front().first == "TLS" ? settings.front().second : "";
}

Settings over_tcp() {
    return {{"TLS", "tcp"}, {"NET_DEVICES", "lo"}};
}

Variant to_itself(const Variant& variant) {
    std::string others = "^self,sm";
    for (const std::string name : {"tcp", "rc", "ud", "ofi"})
        others += name == variant.transport() ? "" : "," + name;
    return {variant.name + " to itself", variant.with({{"TLS", others}}).settings, true};
}

// A new transport is added here, and the whole suite then runs over it.
Variants transports() {
    if (const Settings module = module_under_test(); !module.empty())
        return {{"a module", module}, to_itself({"a module", module})};
    if (const std::string name = rdma_under_test(); !name.empty()) {
        Variants list(1, {name, over_rdma(name)});
        if (wants_all_variants())
            list.push_back(to_itself({name, over_rdma(name)}));
        return list;
    }
    return {
        {"self", {}, true},
        {"shared memory", {}},
        {"shared memory without single copy", {{"TLS", "posix,self"}}},
        {"the shared queue alone", {{"SHM_MAX_RINGS", "0"}}},
        {"TCP", over_tcp()},
        to_itself({"TCP", over_tcp()}),
    };
}

Variants variants() {
    const Settings forced = {
        {"RNDV_SCHEME", "get_zcopy"}, {"RNDV_SCHEME", "put_zcopy"}, {"RNDV_SCHEME", "am"},
        {"RNDV_THRESH", "0"},         {"RNDV_THRESH", "inf"},       {"SHM_BYPASS_CACHE", "y"},
    };
    Variants list = transports();
    if (!module_under_test().empty())
        return list;
    if (const std::string name = rdma_under_test(); !name.empty()) {
        // Messages of several packets, as on an adapter. Soft-RoCE can break the queue pair when it
        // repeats one, so a slow machine must not make it time out.
        if (wants_all_variants())
            list.push_back(Variant{name + " with RNDV_THRESH=0", over_rdma(name)}.with(
                {{"RNDV_THRESH", "0"}, {"RC_SEG_SIZE", "8K"}, {"RC_TIMEOUT", "2s"}}));
        return list;
    }
    for (const auto& setting : forced)
        list.push_back({setting.first + '=' + setting.second, {setting}});
    for (const char* threshold : {"0", "inf"})
        list.push_back(Variant{std::string("TCP with RNDV_THRESH=") + threshold, over_tcp()}.with(
            {{"RNDV_THRESH", threshold}}));
    return list;
}

Variants remote(Variants list) {
    std::erase_if(list, [](const Variant& variant) { return variant.to_self; });
    return list;
}

} // namespace weft::test
