#include "transports/ofi/providers.hpp"

#include "transports/ofi/environment.hpp"
#include "ucs/host.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace weft::ofi {

namespace {

constexpr std::array own_fabric_providers{"cxi", "efa", "opx", "psm2"};

Handle<fi_info> query(std::uint64_t more_capabilities) {
    const Handle<fi_info> hints = copy_info(nullptr);
    hints->caps = FI_MSG | FI_RMA | more_capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    fi_domain_attr& domain = *hints->domain_attr;
    domain.threading = FI_THREAD_SAFE;
    domain.control_progress = domain.data_progress = FI_PROGRESS_MANUAL;
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.av_type = FI_AV_TABLE;
    domain.mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    fi_info* list = nullptr;
    // Unless it is asked for 1.18, `efa` leaves the RDMA of its older devices unused.
    const std::uint32_t version = std::min<std::uint32_t>(fi().version(), FI_VERSION(1, 18));
    if (const int result = fi().getinfo(version, nullptr, nullptr, 0, hints.get(), &list);
        result != -FI_ENODATA)
        check("fi_getinfo", result);
    return Handle<fi_info>(list);
}

bool is_same_domain(const fi_info& a, const fi_info& b) noexcept {
    return std::string_view(a.fabric_attr->prov_name) == b.fabric_attr->prov_name &&
           std::string_view(a.domain_attr->name) == b.domain_attr->name;
}

/// A list of names also ends one at a semicolon, so a utility layer belongs to the name before it.
std::vector<std::string> provider_patterns(const ucs::config::NameList& list) {
    std::vector<std::string> patterns;
    for (const std::string& name : list.names) {
        if (!name.starts_with("ofi_"))
            patterns.push_back(name);
        else if (patterns.empty() || patterns.back().find(';') != std::string::npos)
            patterns.push_back("*;" + name);
        else
            patterns.back().append(";").append(name);
    }
    return patterns;
}

bool matches(const std::string& pattern, std::string_view name) {
    return ::fnmatch(pattern.c_str(), std::string(name).c_str(), FNM_CASEFOLD) == 0;
}

} // namespace

std::vector<std::pair<std::string, std::size_t>> Offer::limits() const {
    // Some providers say "no limit" as the greatest size less their headers.
    const std::size_t message = info->ep_attr->max_msg_size;
    return {{"inject", info->tx_attr->inject_size},
            {"message", message > PTRDIFF_MAX ? SIZE_MAX : message},
            {"sends", info->tx_attr->size},
            {"receives", info->rx_attr->size}};
}

std::vector<Offer> list_offers() {
    const ProviderDefaults defaults;
    const Handle<fi_info> plain = query(0);
    const Handle<fi_info> with_atomics = query(FI_ATOMIC);
    std::vector<Offer> offers;
    for (const fi_info* next = plain.get(); next != nullptr; next = next->next) {
        // A domain comes once for each kind of address, IPv4 first. The provider over UCX would
        // call Weft again.
        if (next->domain_attr->name == nullptr ||
            std::string_view(next->fabric_attr->prov_name) == "ucx" ||
            std::ranges::any_of(offers,
                                [&](const Offer& old) { return is_same_domain(*old.info, *next); }))
            continue;
        const fi_info* better = with_atomics.get();
        while (better != nullptr &&
               (better->domain_attr->name == nullptr || !is_same_domain(*better, *next)))
            better = better->next;
        offers.push_back({copy_info(better != nullptr ? better : next)});
    }
    return offers;
}

bool host_has_own_fabric() noexcept {
    return ucs::any_file_matches("/sys/class/cxi/*") ||
           ucs::any_file_matches("/sys/bus/pci/drivers/efa/*:*") ||
           ucs::any_file_matches("/sys/bus/pci/drivers/hfi1/*:*");
}

std::vector<std::string_view> choose_providers(std::span<const Offer> offers,
                                               const Settings& settings, bool any_kind) {
    const std::vector<std::string> patterns = provider_patterns(settings.providers);
    std::vector<std::string_view> chosen;
    const auto choose_each = [&](auto&& wanted) {
        for (const Offer& offer : offers)
            if (wanted(offer) && std::ranges::count(chosen, offer.provider()) == 0)
                chosen.push_back(offer.provider());
    };
    if (!settings.providers.negated) {
        for (const std::string& pattern : patterns) {
            choose_each([&](const Offer& offer) { return matches(pattern, offer.provider()); });
            choose_each([&](const Offer& offer) { return matches(pattern, offer.core()); });
        }
        if (chosen.empty())
            throw ucs::Error(UCS_ERR_NO_DEVICE,
                             "WEFT_OFI_PROVIDER={} matches no provider; {}libfabric has {}",
                             settings.providers.to_string(),
                             std::getenv("FI_PROVIDER") != nullptr ? "under FI_PROVIDER, " : "",
                             name_providers(offers));
        return chosen;
    }
    // Its shared memory installs signal handlers and leaves files, so FI_PROVIDER has to ask for
    // it.
    const bool only_shared_memory = std::getenv("FI_PROVIDER") != nullptr &&
                                    std::ranges::all_of(offers, &Offer::is_shared_memory);
    choose_each([&](const Offer& offer) {
        const auto avoids = [&](const std::string& pattern) {
            return matches(pattern, offer.provider()) || matches(pattern, offer.core());
        };
        return std::ranges::none_of(patterns, avoids) &&
               (any_kind ? only_shared_memory || !offer.is_shared_memory()
                         : std::ranges::count(own_fabric_providers, offer.core()) != 0);
    });
    return chosen;
}

std::string name_providers(std::span<const Offer> offers) {
    std::vector<std::string_view> seen;
    std::string text;
    for (const Offer& offer : offers) {
        if (std::ranges::count(seen, offer.provider()) == 0)
            text.append(seen.empty() ? "" : ", ").append(offer.provider());
        seen.push_back(offer.provider());
    }
    return text.empty() ? "none that has messages and RMA" : text;
}

} // namespace weft::ofi
