#include "transports/ofi/ofi.hpp"

#include "transports/ofi/port.hpp"

namespace weft::ofi {

namespace {

// Each takes 100 to 320 of the 4,096 bytes that a worker's address may have.
constexpr std::size_t most_domains = 8;

class OfiDomain final : public uct::Domain {
public:
    OfiDomain(const Offer& offer, const Settings& settings) : fabric_(offer, settings) {}

    const uct::Attributes& attributes() const noexcept override { return fabric_.attributes(); }

    std::vector<std::string> addresses() const override {
        const char* name = fabric_.info().fabric_attr->name;
        return {ucs::format("{} on {}", name != nullptr ? name : "", fabric_.offer().provider())};
    }

    std::vector<std::pair<std::string, std::size_t>> limits() const override {
        return fabric_.offer().limits();
    }

    std::vector<std::string> counters() const override {
        const std::string_view domain = fabric_.offer().domain();
        std::vector lines{ucs::format("provider {} {}", domain, fabric_.offer().provider())};
        if (fabric_.counted_writes != 0)
            lines.push_back(
                ucs::format("counted puts {} {}", domain, fabric_.counted_writes.load()));
        if (fabric_.cache_hits + fabric_.cache_misses != 0)
            lines.push_back(ucs::format("registration cache {} {} hits {} misses", domain,
                                        fabric_.cache_hits.load(), fabric_.cache_misses.load()));
        return lines;
    }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const override {
        return std::make_unique<OfiPort>(fabric_, regions_, receiver, options);
    }

    std::unique_ptr<uct::Registration> register_memory(std::span<std::byte> memory,
                                                       uct::Rights rights) const override {
        return regions_.open(memory, rights);
    }

private:
    Fabric fabric_;
    mutable Regions regions_{fabric_};
};

/// Opens those of a provider's domains that are wanted.
uct::Inventory open_provider(std::span<const Offer> offers, std::string_view provider,
                             const Settings& settings, const ucs::config::NameList& devices,
                             const std::string& devices_as_typed) {
    uct::Inventory found;
    for (const Offer& offer : offers) {
        if (offer.provider() != provider)
            continue;
        const std::string name(offer.domain());
        std::string obstacle;
        if (!settings.domains.allows(name))
            obstacle = "left out by WEFT_OFI_DOMAIN=" + settings.domains.to_string();
        // As a device's first port, which the device's name stands for too.
        else if (settings.domains.is_all() && !offer.is_shared_memory() &&
                 !devices.allows(name + ":1"))
            obstacle = "left out by " + devices_as_typed;
        else if (found.domains.size() == most_domains)
            obstacle = ucs::format("only {} domains can be used; choose them with WEFT_OFI_DOMAIN",
                                   most_domains);
        try {
            if (obstacle.empty())
                found.domains.push_back(std::make_unique<OfiDomain>(offer, settings));
        } catch (const ucs::Error& error) {
            obstacle = ucs::format("{}: {}", provider, error.what());
        }
        if (!obstacle.empty())
            found.refusals.push_back({"ofi/" + name, obstacle});
    }
    return found;
}

void check_domain_names(std::span<const Offer> offers, std::span<const std::string_view> providers,
                        const ucs::config::NameList& names) {
    std::string known;
    for (const Offer& offer : offers) {
        if (std::ranges::count(providers, offer.provider()) == 0)
            continue;
        if (names.negated || names.allows(offer.domain()))
            return;
        known +=
            ucs::format("{}{} on {}", known.empty() ? "" : ", ", offer.domain(), offer.provider());
    }
    throw ucs::Error(UCS_ERR_NO_DEVICE, "WEFT_OFI_DOMAIN={} matches no domain; libfabric has {}",
                     names.to_string(), known);
}

} // namespace

void add_domains(uct::Inventory& inventory, bool named, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed) {
    const auto refuse = [&](std::string reason) {
        inventory.refusals.push_back({"ofi", std::move(reason)});
    };
    named = named || !settings.providers.negated;
    if (!named && !host_has_own_fabric())
        return refuse("this host has no Slingshot, EFA or Omni-Path device; for another provider, "
                      "name ofi in WEFT_TLS");
    std::vector<Offer> offers;
    try {
        load_library();
        offers = list_offers();
    } catch (const ucs::Error& error) {
        return refuse(error.what());
    }
    const std::vector<std::string_view> names = choose_providers(offers, settings, named);
    if (names.empty())
        return refuse(ucs::format("no provider is chosen by default; name one in "
                                  "WEFT_OFI_PROVIDER. libfabric has {}",
                                  name_providers(offers)));
    check_domain_names(offers, names, settings.domains);

    // If none has a domain to use, the first one's reasons stand.
    uct::Inventory best;
    for (const std::string_view name : names) {
        uct::Inventory next = open_provider(offers, name, settings, devices, devices_as_typed);
        if (name == names.front() || !next.domains.empty())
            best = std::move(next);
        if (!best.domains.empty())
            break;
    }
    std::ranges::move(best.domains, std::back_inserter(inventory.domains));
    std::ranges::move(best.refusals, std::back_inserter(inventory.refusals));
}

std::vector<uct::Alternative> list_alternatives() {
    std::vector<uct::Alternative> all;
    try {
        load_library();
        for (const Offer& offer : list_offers())
            all.push_back({"ofi", std::string(offer.provider()), std::string(offer.domain()),
                           offer.limits()});
    } catch (const ucs::Error&) {
        // Taking the inventory says why, to whoever asks for the transport.
    }
    return all;
}

} // namespace weft::ofi
