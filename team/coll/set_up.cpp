#include "team/coll/set_up.hpp"

#include "team/coll/between_hosts.hpp"
#include "ucs/log.hpp"

namespace weft::coll {

namespace {

using Keys = std::vector<std::uint64_t>;

void warn_of_no_segment(const ucs::Error& error) {
    ucs::log::warn_once(
        ucs::format("some collectives go by messages, which is slower, since they got no shared "
                    "memory: {}",
                    error.what()));
}

/// Gives every rank all ranks' keys, and groups them by those.
Task share_keys(Context& context, std::uint64_t own) {
    Keys keys(context.size);
    context.hosts = Hosts(keys, context.rank);
    keys[context.rank] = own;
    const Shares shares{std::as_writable_bytes(std::span(keys)), sizeof own};
    co_await between_hosts::allgather(context, shares);
    context.hosts = Hosts(keys, context.rank);
}

Segment::Card own_card(Context& context, std::size_t local_count) {
    Segment::Card card{.life_token = context.engine->life_token(),
                       .yields = context.yields,
                       .yields_if_crowded = !context.engine->options().yields.has_value()};
    if (::sched_getaffinity(::getpid(), sizeof card.cpus, &card.cpus) != 0)
        std::memset(&card.cpus, 0xff, sizeof card.cpus);
    // Finding the topology takes milliseconds, and a flat tree has no use for it.
    if (local_count > Tree::radix)
        card.location = locate(ucs::topology::host(), ucs::topology::CpuSet::of_process());
    return card;
}

/// Creates the segment, or attaches the one at the address, and puts this rank's card in it.
void open_segment(Context& context, const Segment::Address* address) {
    const auto count = static_cast<Local>(context.hosts.local_ranks().size());
    const Local self = context.hosts.local_of(context.rank);
    try {
        const Segment::Card card = own_card(context, count);
        context.segment.emplace(address != nullptr ? Segment::attach(*address, count, self)
                                                   : Segment::create(count));
        context.segment->card(self) = card;
    } catch (const ucs::Error& error) {
        warn_of_no_segment(error);
    }
}

/// The host's lowest rank creates the segment, and sends the others its address.
Task share_segment(Context& context) {
    const std::span<const Rank> ranks = context.hosts.local_ranks();
    Segment::Address address{};
    const Span bytes = std::as_writable_bytes(std::span(&address, 1));
    if (context.rank == ranks.front()) {
        open_segment(context, nullptr);
        address = context.segment ? context.segment->address() : address;
        for (const Rank rank : ranks.subspan(1))
            context.messages.send(rank, bytes);
    } else {
        context.messages.receive(ranks.front(), bytes);
    }
    co_await complete_messages(context);
    if (context.rank != ranks.front() && address.cookie != 0)
        open_segment(context, &address);
}

/// Has all ranks learn on which hosts every rank has attached the segment, and splits the others.
Task agree_on_segments(Context& context) {
    const Hosts planned = std::move(context.hosts);
    co_await share_keys(context, context.segment ? planned.own() + 1 : 0);
    Keys keys(context.size);
    for (std::size_t host = 0; host < planned.count(); ++host) {
        const std::span<const Rank> ranks = planned.ranks(host);
        if (context.hosts.ranks(context.hosts.of(ranks.front())).size() == ranks.size())
            for (const Rank rank : ranks)
                keys[rank] = host + 1;
    }
    context.hosts = Hosts(keys, context.rank);
}

/// Where ranks take turns on CPUs, each level of a tree would cost all of them a turn.
void plant_tree(Context& context) {
    const Segment& segment = *context.segment;
    std::vector<Location> locations;
    cpu_set_t cpus{};
    for (Local rank = 0; rank < segment.size(); ++rank) {
        locations.push_back(segment.card(rank).location);
        CPU_OR(&cpus, &cpus, &segment.card(rank).cpus);
    }
    const bool is_crowded = segment.size() > static_cast<Local>(CPU_COUNT(&cpus));
    bool any_yields = false;
    for (Local rank = 0; rank < segment.size(); ++rank)
        any_yields |=
            segment.card(rank).yields || (is_crowded && segment.card(rank).yields_if_crowded);
    context.yields = context.engine->options().yields.value_or(any_yields);
    context.tree =
        any_yields ? Tree::flat(segment.size()) : Tree::following(locations, segment.self());
}

std::string describe(const Context& context, bool is_at_bound) {
    const std::string start = ucs::format("plan for collectives of {} ranks: ", context.size);
    if (!context.segment)
        return start + "by messages" +
               (is_at_bound ? ", as WEFT_COLL_MAX_SEGMENTS communicators have shared memory" : "");
    const std::string here =
        ucs::format("{} in shared memory here, {}", context.segment->size(),
                    context.tree.top.size() == context.segment->size() ? "flat" : "in a tree");
    return start + here +
           (context.is_on_one_host()
                ? ""
                : ucs::format("; by messages between {} leaders", context.hosts.count()));
}

} // namespace

Task set_up(Context& context) {
    const std::uint64_t host = context.engine->options().host;
    if (host != 0)
        context.permit = context.engine->take_permit();
    const bool is_at_bound = host != 0 && !context.permit;
    co_await share_keys(context, context.permit ? host : 0);
    if (context.hosts.count() < context.size) {
        if (context.hosts.local_ranks().size() > 1)
            co_await share_segment(context);
        co_await agree_on_segments(context);
    }
    if (context.hosts.local_ranks().size() > 1) {
        plant_tree(context);
    } else {
        context.segment.reset();
        context.permit.reset();
    }
    if (context.engine->options().reports)
        context.engine->report_once(describe(context, is_at_bound));
}

} // namespace weft::coll
