#include "ucp/route/ports.hpp"

#include "ucp/route/placement.hpp"
#include "ucs/log.hpp"

#include <algorithm>
#include <limits>

namespace weft::ucp {

namespace {

constexpr const char* not_offered =
    "not in the peer's address; check the peer's WEFT_TLS and WEFT_NET_DEVICES";

} // namespace

Ports::Ports(const uct::Inventory& inventory, uct::Receiver& receiver,
             const uct::PortOptions& options)
    : refusals_(inventory.refusals) {
    std::vector<const uct::Domain*> domains;
    const auto latency = [](const uct::Domain* domain) { return domain->attributes().latency; };
    for (const auto& domain : inventory.domains)
        domains.insert(std::ranges::upper_bound(domains, latency(domain.get()), {}, latency),
                       domain.get());

    std::vector<uct::Refusal> failures;
    ucs::Status status = UCS_ERR_NO_DEVICE;
    for (const uct::Domain* domain : domains) {
        try {
            ports_.push_back(domain->open_port(receiver, options));
            attributes_.push_back(&domain->attributes());
        } catch (const ucs::Error& error) {
            failures.push_back({domain->attributes().label(), error.what()});
            status = error.status();
        }
    }
    if (ports_.empty() || (inventory.self_is_implied &&
                           std::ranges::all_of(attributes_, [](const uct::Attributes* own) {
                               return own->scope == uct::Scope::worker;
                           })))
        throw ucs::Error(status, "no transport could be opened: {}", explain(failures));
    if (!failures.empty())
        ucs::log::warn_once("going on without " + explain(failures));
    refusals_.insert(refusals_.begin(), failures.begin(), failures.end());
    placements_ = place(attributes_);
    polled_.reserve(ports_.size());
}

std::vector<Address::Port> Ports::addresses(bool network_only) const {
    const bool has_network = !quirks::network_address_is_never_empty ||
                             std::ranges::any_of(attributes_, [](const uct::Attributes* own) {
                                 return !own->is_on_host();
                             });
    std::vector<Address::Port> all;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        const ucs::Bytes bytes = ports_[i]->address();
        const uct::Attributes& own = *attributes_[i];
        if (!network_only || !(has_network ? own.is_on_host() : own.scope == uct::Scope::worker))
            all.push_back({std::string(attributes_[i]->transport),
                           {bytes.begin(), bytes.end()},
                           placements_[i]});
    }
    return all;
}

void Ports::review(bool busy) noexcept {
    polled_.clear();
    for (const auto& port : ports_)
        if (port->needs_polling(busy))
            polled_.push_back(port.get());
    only_polled_ = polled_.size() == 1 ? polled_.front() : nullptr;
}

[[gnu::noinline]] unsigned Ports::poll_each() const noexcept {
    unsigned events = 0;
    for (uct::Port* port : polled_)
        events += port->progress();
    return events;
}

uct::Channel* Ports::connect_at_once(const Address& peer,
                                     std::vector<uct::Refusal>& refused) const {
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        if (attributes_[i]->needs_handshake())
            continue;
        std::string reason = "not in the peer's address, which is for other hosts or was made with "
                             "another WEFT_TLS";
        for (const Address::Port& remote : peer.ports) {
            if (remote.transport != attributes_[i]->transport)
                continue;
            try {
                return &ports_[i]->connect(remote.bytes);
            } catch (const ucs::Error& error) {
                reason = error.what();
            }
        }
        refused.push_back({attributes_[i]->label(), std::move(reason)});
    }
    return nullptr;
}

unsigned Ports::count_adapters(std::string_view transport) const noexcept {
    unsigned count = 0;
    for (std::size_t i = 0; i < ports_.size(); ++i)
        count += attributes_[i]->transport == transport && placements_[i].number != 0 ? 1 : 0;
    return count;
}

std::vector<Route> Ports::routes_to(const Address& peer, bool leads,
                                    std::vector<uct::Refusal>& refused) const {
    std::vector<Route> routes;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        const uct::Attributes& own = *attributes_[i];
        if (!own.needs_handshake())
            continue;
        const char* obstacle = not_offered;
        const std::size_t before = routes.size();
        // Hosts with different numbers of adapters are not wired rail to rail.
        const bool is_paired = count_adapters(own.transport) == peer.count_adapters(own.transport);
        // The last port gives the reason: the peer's nearest comes first, and says least.
        for (std::size_t k = 0; k < peer.ports.size(); ++k) {
            if (peer.ports[k].transport != own.transport)
                continue;
            const uct::Reach reach = ports_[i]->reach(peer.ports[k].bytes);
            obstacle = reach.obstacle;
            const Placement& here = placements_[i];
            const Placement& there = peer.ports[k].placement;
            if (reach.way != Route::Way::none)
                routes.push_back(
                    {own.latency, reach.bandwidth > 0 ? reach.bandwidth : own.bandwidth, reach.way,
                     static_cast<std::uint16_t>(i), static_cast<std::uint16_t>(k), own.transport,
                     here, there, is_paired && here.number != there.number});
        }
        if (routes.size() == before)
            refused.push_back({own.label(), obstacle});
    }
    rank_routes(routes, leads);
    return routes;
}

std::string Ports::explain_unreachable(const Address& peer,
                                       std::vector<uct::Refusal> refused) const {
    refused.insert(refused.end(), refusals_.begin(), refusals_.end());
    return ucs::format("no transport reaches worker {}. {}", ucs::quoted(peer.name),
                       explain(refused));
}

uct::Port* Ports::find_adopter() const noexcept {
    const auto found = std::ranges::find(attributes_, true, &uct::Attributes::adopts_sockets);
    return found != attributes_.end() ? ports_[found - attributes_.begin()].get() : nullptr;
}

std::size_t Ports::common_payload() const noexcept {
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
