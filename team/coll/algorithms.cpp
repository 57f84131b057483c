#include "team/coll/algorithms.hpp"

#include "team/coll/between_hosts.hpp"
#include "team/coll/between_ranks.hpp"
#include "team/coll/on_host.hpp"

namespace weft::coll {

namespace {

// A reduction between hosts takes this much at a time, which bounds a leader's scratch memory.
constexpr std::size_t reduction_window = 4 * ucs::MiB;

// Longer blocks of a gather or a scatter go straight between their rank and the root.
constexpr std::size_t longest_relayed_block = 2 * ucs::KiB;

/// Bruck's alltoall sends each block about ½ log₂ n times, and pays only if that saves messages.
bool goes_in_rounds(const Context& context, const Call& call) noexcept {
    return !call.is_vector && call.source.unit <= 256 && context.size >= 8;
}

Rank own_leader(const Context& context, Rank root) noexcept {
    return context.hosts.leader(context.hosts.own(), root);
}

void copy_blocks(Rank count, const Blocks& to, const Blocks& from) noexcept {
    for (Rank rank = 0; rank < count; ++rank)
        copy_block(to[rank], from[rank]);
}

Task barrier_by_leaders(Context& context) {
    const Rank leader = own_leader(context, 0);
    co_await on_host::arrive(context, leader);
    if (context.rank == leader)
        co_await between_hosts::barrier(context);
    co_await on_host::broadcast(context, Span(), leader);
}

Task broadcast_by_leaders(Context& context, const Call& call) {
    const Rank leader = own_leader(context, call.root);
    if (context.rank == leader)
        co_await between_hosts::broadcast(context, call.target[0], call.root);
    co_await on_host::broadcast(context, call.target[0], leader);
}

Task reduce_by_leaders(Context& context, const Call& call) {
    const Rank leader = own_leader(context, call.root);
    const bool is_relay = context.rank == leader && context.rank != call.root;
    const Scratch scratch(is_relay ? std::min(call.bytes, reduction_window) : 0);
    for (std::size_t offset = 0; offset < call.bytes; offset += reduction_window) {
        const Span source = piece_of(call.source[0], offset, reduction_window);
        const Span result = is_relay ? scratch.bytes().first(source.size())
                                     : piece_of(call.target[0], offset, reduction_window);
        co_await on_host::reduce(context, source, result.data(), call.combine, leader);
        if (context.rank == leader)
            co_await between_hosts::reduce(context, result, call.combine, call.root);
    }
}

Task allreduce_by_leaders(Context& context, const Call& call) {
    const Rank leader = own_leader(context, 0);
    for (std::size_t offset = 0; offset < call.bytes; offset += reduction_window) {
        const Span result = piece_of(call.target[0], offset, reduction_window);
        co_await on_host::reduce(context, piece_of(call.source[0], offset, reduction_window),
                                 result.data(), call.combine, leader);
        if (context.rank == leader)
            co_await between_hosts::allreduce(context, result, call.combine);
        co_await on_host::broadcast(context, result, leader);
    }
}

Task reduce_scatter_by_leaders(Context& context, const Call& call) {
    const Rank leader = own_leader(context, 0);
    const HostOrder order(context.hosts, call.source);
    const Scratch scratch(context.rank == leader || !order.original() ? order.size() : 0);
    std::byte* const packed = scratch.bytes().data();
    if (order.original() == nullptr)
        copy_blocks(context.size, order.blocks(packed), call.source);
    const Span source(order.original() != nullptr ? order.original() : packed, order.size());
    co_await on_host::reduce(context, source, packed, call.combine, leader);
    if (context.rank == leader)
        co_await between_hosts::reduce_scatter(context, order.shares(packed), call.combine);
    co_await on_host::scatter(context, order.blocks(packed), call.target[0], leader);
}

Task allgather_by_leaders(Context& context, const Call& call) {
    const Rank leader = own_leader(context, 0);
    const HostOrder order(context.hosts, call.target);
    const Scratch scratch(order.original() == nullptr ? order.size() : 0);
    std::byte* const packed = order.original() ? order.original() : scratch.bytes().data();
    co_await on_host::gather(context, call.source[0], order.blocks(packed), leader);
    if (context.rank == leader)
        co_await between_hosts::allgather(context, order.shares(packed));
    co_await on_host::broadcast(context, Span(packed, order.size()), leader);
    if (order.original() == nullptr)
        copy_blocks(context.size, call.target, order.blocks(packed));
}

Task gather_at_leader(Context& context, const Call& call) {
    const HostOrder order(context.hosts, Blocks::single(call.source[0]));
    const Scratch scratch(order.size());
    std::byte* const packed = scratch.bytes().data();
    co_await on_host::gather(context, call.source[0], order.blocks(packed), context.rank);
    co_await between_hosts::gather(context, order.shares(packed), call.root);
    if (context.rank == call.root)
        copy_blocks(context.size, call.target, order.blocks(packed));
}

Task scatter_at_leader(Context& context, const Call& call) {
    const HostOrder order(context.hosts, Blocks::single(call.target[0]));
    const Scratch scratch(order.size());
    std::byte* const packed = scratch.bytes().data();
    if (context.rank == call.root)
        copy_blocks(context.size, order.blocks(packed), call.source);
    co_await between_hosts::scatter(context, order.shares(packed), call.root);
    // The root's source may be read-only, and then its block can't be written even with its own
    // bytes.
    const Span own = call.in_place ? order.blocks(packed)[context.rank] : call.target[0];
    co_await on_host::scatter(context, order.blocks(packed), own, context.rank);
}

/// The leader that relays this rank's block of a gather or a scatter, if leaders do.
std::optional<Rank> relay_of(const Context& context, const Call& call, Span own) noexcept {
    if (call.is_vector || own.size() > longest_relayed_block)
        return std::nullopt;
    return own_leader(context, call.root);
}

Task gather_blocks(Context& context, const Call& call) {
    const std::optional<Rank> relay = relay_of(context, call, call.source[0]);
    if (relay == context.rank) {
        co_await gather_at_leader(context, call);
        co_return;
    }
    const Rank receiver = relay.value_or(call.root);
    if (context.shares_host_with(receiver))
        co_await on_host::gather(context, call.source[0], call.target, receiver);
    co_await between_ranks::gather(context, call.source[0], call.target, receiver);
}

Task scatter_blocks(Context& context, const Call& call) {
    const std::optional<Rank> relay = relay_of(context, call, call.target[0]);
    if (relay == context.rank) {
        co_await scatter_at_leader(context, call);
        co_return;
    }
    const Rank sender = relay.value_or(call.root);
    if (context.shares_host_with(sender))
        co_await on_host::scatter(context, call.source, call.target[0], sender);
    co_await between_ranks::scatter(context, call.source, call.target[0], sender);
}

Task exchange_blocks(Context& context, const Call& call) {
    co_await on_host::alltoall(context, call.source, call.target);
    co_await between_ranks::alltoall(context, call.source, call.target, call.in_place);
}

Task run_on_one_host(Context& context, const Call& call) {
    std::byte* const result = call.target.base;
    switch (call.kind) {
    case WEFT_BARRIER: return on_host::barrier(context);
    case WEFT_BROADCAST: return on_host::broadcast(context, call.target[0], call.root);
    case WEFT_REDUCE:
        return on_host::reduce(context, call.source[0], result, call.combine, call.root);
    case WEFT_ALLREDUCE: return on_host::allreduce(context, call.source[0], result, call.combine);
    case WEFT_REDUCE_SCATTER:
    case WEFT_REDUCE_SCATTERV:
        return on_host::reduce_scatter(context, call.source, result, call.combine);
    case WEFT_GATHER:
    case WEFT_GATHERV: return on_host::gather(context, call.source[0], call.target, call.root);
    case WEFT_SCATTER:
    case WEFT_SCATTERV: return on_host::scatter(context, call.source, call.target[0], call.root);
    case WEFT_ALLGATHER:
    case WEFT_ALLGATHERV: return on_host::allgather(context, call.source[0], call.target);
    case WEFT_ALLTOALL:
    case WEFT_ALLTOALLV: return on_host::alltoall(context, call.source, call.target);
    case WEFT_COLLECTIVE_LAST: break;
    }
    return {};
}

[[gnu::noinline]] Task run_on_several_hosts(Context& context, const Call& call) {
    switch (call.kind) {
    case WEFT_BARRIER: return barrier_by_leaders(context);
    case WEFT_BROADCAST: return broadcast_by_leaders(context, call);
    case WEFT_REDUCE: return reduce_by_leaders(context, call);
    case WEFT_ALLREDUCE: return allreduce_by_leaders(context, call);
    case WEFT_REDUCE_SCATTER:
    case WEFT_REDUCE_SCATTERV: return reduce_scatter_by_leaders(context, call);
    case WEFT_GATHER:
    case WEFT_GATHERV: return gather_blocks(context, call);
    case WEFT_SCATTER:
    case WEFT_SCATTERV: return scatter_blocks(context, call);
    case WEFT_ALLGATHER:
    case WEFT_ALLGATHERV: return allgather_by_leaders(context, call);
    case WEFT_ALLTOALL:
    case WEFT_ALLTOALLV:
        return goes_in_rounds(context, call)
                   ? between_ranks::alltoall_in_rounds(context, call.source, call.target)
                   : exchange_blocks(context, call);
    case WEFT_COLLECTIVE_LAST: break;
    }
    return {};
}

} // namespace

Task run_algorithm(Context& context, const Call& call) {
    return context.is_on_one_host() ? run_on_one_host(context, call)
                                    : run_on_several_hosts(context, call);
}

} // namespace weft::coll
