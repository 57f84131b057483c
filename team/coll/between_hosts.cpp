#include "team/coll/between_hosts.hpp"

#include <bit>

namespace weft::coll::between_hosts {

namespace {

/// Whether it is quicker to send all the data in each round than to cut it into shares, which takes
/// twice the rounds. Between two hosts both ways move the same bytes.
bool goes_whole(const Context& context, std::size_t size) noexcept {
    return size <= (context.hosts.count() == 2 ? 256 * ucs::KiB : 32 * ucs::KiB);
}

/// A leader's edges in a binomial tree, from its parent's down. The tree halves the range of hosts
/// again and again, so each subtree has consecutive shares, wherever the root is.
class BinomialTree {
public:
    struct Edge {
        Rank peer;
        bool leads_to_parent;
        std::uint32_t first; ///< The hosts from this up to `end` lie below the edge.
        std::uint32_t end;
    };

    BinomialTree(const Hosts& hosts, Rank root) noexcept {
        const std::size_t self = hosts.own();
        std::size_t head = hosts.of(root);
        for (std::uint32_t first = 0, end = hosts.count(); end - first > 1;) {
            const std::uint32_t middle = first + (end - first) / 2;
            const std::uint32_t child = head < middle ? middle : first;
            if (self == head || self == child)
                edges_[count_++] = {hosts.leader(self == head ? child : head, root), self == child,
                                    child, head < middle ? end : middle};
            head = (self < middle) == (head < middle) ? head : child;
            (self < middle ? end : first) = middle;
        }
    }

    std::span<const Edge> edges() const noexcept { return {edges_.data(), count_}; }

private:
    std::array<Edge, 32> edges_;
    std::size_t count_ = 0;
};

/// Sends `part_of(edge)` down each edge.
template <class PartOf>
Task descend(Context& context, Rank root, PartOf part_of) {
    const BinomialTree tree(context.hosts, root);
    for (const BinomialTree::Edge& edge : tree.edges()) {
        if (edge.leads_to_parent) {
            context.messages.receive(edge.peer, part_of(edge));
            co_await complete_messages(context);
        } else {
            context.messages.send(edge.peer, part_of(edge));
        }
    }
    co_await complete_messages(context);
}

Task reduce_by_tree(Context& context, Span data, Combine combine, Rank root) {
    const BinomialTree tree(context.hosts, root);
    const Scratch operand(data.size());
    for (std::size_t i = tree.edges().size(); i-- != 0;) {
        const BinomialTree::Edge& edge = tree.edges()[i];
        if (edge.leads_to_parent)
            context.messages.send(edge.peer, data);
        else
            context.messages.receive(edge.peer, operand.bytes());
        co_await complete_messages(context);
        if (!edge.leads_to_parent)
            combine(data.data(), data.data(), operand.bytes().data(), data.size());
    }
}

/// Recursive doubling. Hosts past the largest power of two join a partner first, and get its
/// result.
Task allreduce_by_doubling(Context& context, Span data, Combine combine) {
    const Hosts& hosts = context.hosts;
    const std::size_t self = hosts.own();
    const std::size_t core = std::bit_floor(hosts.count());
    if (self >= core) {
        context.messages.send(hosts.leader(self - core, 0), data);
        co_await complete_messages(context);
        context.messages.receive(hosts.leader(self - core, 0), data);
        co_await complete_messages(context);
        co_return;
    }
    const Scratch scratch(data.size());
    std::byte* const own = data.data();
    std::byte* const theirs = scratch.bytes().data();
    const bool has_partner = self + core < hosts.count();
    if (has_partner) {
        context.messages.receive(hosts.leader(self + core, 0), scratch.bytes());
        co_await complete_messages(context);
        combine(own, own, theirs, data.size());
    }
    for (std::size_t bit = 1; bit < core; bit *= 2) {
        context.messages.receive(hosts.leader(self ^ bit, 0), scratch.bytes());
        context.messages.send(hosts.leader(self ^ bit, 0), data);
        co_await complete_messages(context);
        // Both sides put the lower host's operand first, and so get the same bits.
        const bool is_lower = (self & bit) == 0;
        combine(own, is_lower ? own : theirs, is_lower ? theirs : own, data.size());
    }
    if (has_partner)
        context.messages.send(hosts.leader(self + core, 0), data);
    co_await complete_messages(context);
}

/// A round of Bruck's allgather. Before it a leader has `distance` shares, counting in a circle
/// from its own, and it gets the next ones. A reduce-scatter runs the rounds backwards.
struct Round {
    Round(const Hosts& hosts, const Shares& shares, std::size_t distance, Rank root) noexcept {
        const std::size_t count = hosts.count();
        const std::size_t length = std::min(distance, count - distance);
        const auto arc = [&](std::size_t first) {
            const std::size_t end = std::min(first + length, count);
            return std::array{shares.range(first, end), shares.range(0, first + length - end)};
        };
        const std::size_t next = (hosts.own() + distance) % count;
        before = hosts.leader((hosts.own() + count - distance) % count, root);
        after = hosts.leader(next, root);
        near = arc(hosts.own());
        far = arc(next);
    }

    Rank before;
    Rank after;
    std::array<Span, 2> near; ///< the shares from this leader's; two parts where they wrap around
    std::array<Span, 2> far;  ///< those from the share of `after`
};

/// Bruck's allgather. It sends nothing to a rank that `has_all`, whose buffer may be read-only.
Task circulate(Context& context, Shares shares, Rank root, std::optional<Rank> has_all) {
    for (std::size_t distance = 1; distance < context.hosts.count(); distance *= 2) {
        const Round round(context.hosts, shares, distance, root);
        for (std::size_t part = 0; part < 2; ++part) {
            if (!round.far[part].empty() && has_all != context.rank)
                context.messages.receive(round.after, round.far[part]);
            if (!round.near[part].empty() && has_all != round.before)
                context.messages.send(round.before, round.near[part]);
        }
        co_await complete_messages(context);
    }
}

Task scatter_and_allgather(Context& context, Shares shares, Rank root) {
    co_await scatter(context, shares, root);
    co_await circulate(context, shares, root, root);
}

Task reduce_scatter_and_collect(Context& context, Shares shares, Combine combine,
                                std::optional<Rank> root) {
    co_await reduce_scatter(context, shares, combine, root.value_or(0));
    if (root)
        co_await gather(context, shares, *root);
    else
        co_await allgather(context, shares);
}

} // namespace

Task barrier(Context& context) {
    for (std::size_t distance = 1; distance < context.hosts.count(); distance *= 2) {
        const Round round(context.hosts, {}, distance, 0);
        context.messages.receive(round.after, {});
        context.messages.send(round.before, {});
        co_await complete_messages(context);
    }
}

Task broadcast(Context& context, Span data, Rank root) {
    if (context.hosts.count() <= 4 || goes_whole(context, data.size()))
        return descend(context, root, [data](const BinomialTree::Edge&) { return data; });
    return scatter_and_allgather(context, Shares::even(data, context.hosts.count()), root);
}

Task reduce(Context& context, Span data, Combine combine, Rank root) {
    if (goes_whole(context, data.size()))
        return reduce_by_tree(context, data, combine, root);
    return reduce_scatter_and_collect(context, Shares::even(data, context.hosts.count()), combine,
                                      root);
}

Task allreduce(Context& context, Span data, Combine combine) {
    if (goes_whole(context, data.size()))
        return allreduce_by_doubling(context, data, combine);
    return reduce_scatter_and_collect(context, Shares::even(data, context.hosts.count()), combine,
                                      std::nullopt);
}

Task reduce_scatter(Context& context, Shares shares, Combine combine, Rank root) {
    for (std::size_t distance = std::bit_floor(context.hosts.count() - 1); distance != 0;
         distance /= 2) {
        const Round round(context.hosts, shares, distance, root);
        const Scratch scratch(round.near[0].size() + round.near[1].size());
        const std::array operands{scratch.bytes().first(round.near[0].size()),
                                  scratch.bytes().last(round.near[1].size())};
        for (std::size_t part = 0; part < 2; ++part) {
            if (!operands[part].empty())
                context.messages.receive(round.before, operands[part]);
            if (!round.far[part].empty())
                context.messages.send(round.after, round.far[part]);
        }
        co_await complete_messages(context);
        for (std::size_t part = 0; part < 2; ++part)
            combine(round.near[part].data(), round.near[part].data(), operands[part].data(),
                    operands[part].size());
    }
}

Task allgather(Context& context, Shares shares) {
    return circulate(context, shares, 0, std::nullopt);
}

Task gather(Context& context, Shares shares, Rank root) {
    const BinomialTree tree(context.hosts, root);
    for (const BinomialTree::Edge& edge : tree.edges())
        if (!edge.leads_to_parent)
            context.messages.receive(edge.peer, shares.range(edge.first, edge.end));
    co_await complete_messages(context);
    for (const BinomialTree::Edge& edge : tree.edges())
        if (edge.leads_to_parent)
            context.messages.send(edge.peer, shares.range(edge.first, edge.end));
    co_await complete_messages(context);
}

Task scatter(Context& context, Shares shares, Rank root) {
    return descend(context, root, [shares](const BinomialTree::Edge& edge) {
        return shares.range(edge.first, edge.end);
    });
}

} // namespace weft::coll::between_hosts
