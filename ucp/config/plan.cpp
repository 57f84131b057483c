#include "ucp/config/plan.hpp"

#include "ucs/format.hpp"

#include <bit>
#include <limits>

namespace weft::ucp {

namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

// Rendezvous adds a round trip, and spares an unexpected message a copy and its memory. It starts
// where the round trip is about a tenth of the transfer.
std::size_t modelled_threshold(const uct::Attributes& lane) {
    // Where a device reads the data, it spares both sides their copies.
    if (lane.copier == uct::Copier::device)
        return lane.bulk_from;
    const double bytes_per_round_trip = 2 * lane.latency * lane.bandwidth;
    const std::size_t modelled = std::bit_ceil(static_cast<std::size_t>(10 * bytes_per_round_trip));
    // A link's nominal speed may be far too low, and its eager data needs no copy if it is
    // expected.
    return lane.needs_handshake() ? std::clamp(modelled, 256 * ucs::KiB, 512 * ucs::KiB) : modelled;
}

} // namespace

Plan Plan::choose(const uct::Attributes& lane, const Settings& settings, bool guarded) {
    Plan plan;
    plan.attributes = lane;
    plan.guarded = guarded;
    const std::optional<std::size_t> threshold =
        lane.is_on_host() ? settings.rendezvous_from.intra : settings.rendezvous_from.inter;
    plan.rendezvous_from = threshold.value_or(modelled_threshold(lane));
    if (!threshold && settings.scheme == Scheme::automatic)
        plan.two_way_eager_below = lane.bounced_bytes;
    plan.whole_below = std::min(lane.least_fragment + 1, plan.rendezvous_from);
    plan.bulk = !lane.bulk.empty() && settings.scheme != Scheme::messages;
    plan.scheme = plan.bulk ? settings.scheme : Scheme::messages;
    // A write by the peer can't be stopped, which would let a stuck peer hold up a close.
    plan.assist = plan.bulk && lane.copier == uct::Copier::both_cpus && !guarded &&
                  plan.scheme != Scheme::read;
    return plan;
}

double Plan::estimate(std::size_t length) const noexcept {
    const int trips = length >= rendezvous_from ? 3 : 1;
    return trips * attributes.latency + static_cast<double>(length) / attributes.bandwidth;
}

std::vector<Plan::Range> Plan::ranges() const {
    std::vector<Range> all;
    std::size_t first = 0;
    const auto add = [&](std::size_t end, std::string protocol, std::string_view transport) {
        if (end <= first)
            return;
        all.push_back({first, end == unlimited ? end : end - 1, std::move(protocol), transport});
        first = end;
    };
    add(whole_below, "eager, one piece", attributes.transport);
    add(rendezvous_from,
        attributes.gathers ? "eager, from buffer to buffer" : "eager, pipelined fragments",
        attributes.transport);
    add(two_way_eager_below,
        "eager, pipelined fragments while data flows both ways, or else rendezvous",
        attributes.transport);
    if (scheme == Scheme::messages) {
        add(unlimited,
            attributes.gathers ? "rendezvous, from buffer to buffer, striped over rails"
                               : "rendezvous, pipelined fragments",
            attributes.transport);
        return all;
    }
    if (attributes.copier == uct::Copier::device)
        add(unlimited, "rendezvous, read by the receiver's devices, striped over rails",
            attributes.bulk);
    if (scheme == Scheme::automatic && attributes.bulk_from > 0)
        add(assist ? attributes.bulk_from : unlimited,
            ucs::format("rendezvous, pipelined fragments ({} if {}the sender is away)",
                        attributes.bulk, assist ? "sends queue up, or " : ""),
            attributes.transport);
    add(unlimited,
        assist ? "rendezvous, single copy by both sides (fragments if sends cross, or to a distant "
                 "core)"
               : "rendezvous, single copy by the receiver",
        attributes.bulk);
    return all;
}

std::vector<std::string> Plan::describe() const {
    std::vector<std::string> lines{ucs::format("plan for {}/{}{}", attributes.transport,
                                               attributes.device,
                                               guarded ? ", with peer error handling" : "")};
    for (const Range& range : ranges())
        lines.push_back(ucs::format("  {:>8} .. {:<8} {:<5} {}", range.first,
                                    range.last == unlimited ? "inf" : std::to_string(range.last),
                                    range.transport, range.protocol));
    return lines;
}

} // namespace weft::ucp
