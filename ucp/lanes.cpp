#include "ucp/lanes.hpp"

#include "ucs/log.hpp"

#include <algorithm>
#include <limits>

namespace weft::ucp {

Lanes::Lanes(const uct::Inventory& inventory, uct::Receiver& receiver,
             const uct::PortOptions& options)
    : refusals_(inventory.refusals) {
    std::vector<const uct::Domain*> domains;
    for (const auto& domain : inventory.domains)
        domains.push_back(domain.get());
    std::ranges::stable_sort(
        domains, {}, [](const uct::Domain* domain) { return domain->attributes().latency; });

    std::vector<uct::Refusal> failures;
    ucs::Status status = UCS_ERR_NO_DEVICE;
    for (const uct::Domain* domain : domains) {
        try {
            ports_.push_back(domain->open_port(receiver, options));
            attributes_.push_back(&domain->attributes());
        } catch (const ucs::Error& error) {
            failures.push_back({std::string(domain->attributes().transport), error.what()});
            status = error.status();
        }
    }
    if (ports_.empty())
        throw ucs::Error(status, "no transport could be opened: {}", explain(failures));
    if (!failures.empty())
        ucs::log::warn_once("going on without " + explain(failures));
    refusals_.insert(refusals_.begin(), failures.begin(), failures.end());
}

std::vector<Address::Port> Lanes::addresses(bool network_only) const {
    std::vector<Address::Port> all;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        const ucs::Bytes bytes = ports_[i]->address();
        if (!network_only || !attributes_[i]->on_host)
            all.push_back({std::string(attributes_[i]->transport), {bytes.begin(), bytes.end()}});
    }
    return all;
}

uct::Channel& Lanes::connect(const Address& peer) const {
    std::vector<uct::Refusal> refused;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        std::string reason = "not in the peer's address; check the peer's WEFT_TLS";
        for (const Address::Port& remote : peer.ports) {
            if (remote.transport != attributes_[i]->transport)
                continue;
            try {
                return ports_[i]->connect(remote.bytes);
            } catch (const ucs::Error& error) {
                reason = error.what();
            }
        }
        refused.push_back({std::string(attributes_[i]->transport), std::move(reason)});
    }
    refused.insert(refused.end(), refusals_.begin(), refusals_.end());
    throw ucs::Error(UCS_ERR_UNREACHABLE, "no transport reaches worker {}. {}",
                     ucs::quoted(peer.name), explain(refused));
}

std::size_t Lanes::common_payload() const noexcept {
    std::size_t least = std::numeric_limits<std::size_t>::max();
    for (const uct::Attributes* attributes : attributes_)
        least = std::min(least, attributes->max_payload);
    return least;
}

std::string explain(std::span<const uct::Refusal> refusals) {
    std::string text;
    for (std::size_t i = 0; i < refusals.size(); ++i) {
        const bool last = i + 1 == refusals.size();
        text += refusals[i].transport;
        if (!last && refusals[i + 1].reason == refusals[i].reason)
            text += ", ";
        else
            text += ": " + refusals[i].reason + (last ? "" : ". ");
    }
    return text;
}

} // namespace weft::ucp
