#include "team/coll/between_ranks.hpp"

namespace weft::coll::between_ranks {

namespace {

// A rank has messages pending with this many peers at most.
constexpr Rank peers_at_once = 32;

/// The root posts a message for each of `blocks`, and each other rank one for `own`.
template <class AtRoot, class AtOthers>
Task with_root(Context& context, Rank root, Blocks blocks, Span own, AtRoot at_root,
               AtOthers at_others) {
    if (!context.shares_host_with(root) && !own.empty())
        (context.messages.*at_others)(root, own);
    for (Rank rank = 0; context.rank == root && rank < context.size; ++rank) {
        if (!context.shares_host_with(rank) && !blocks[rank].empty())
            (context.messages.*at_root)(rank, blocks[rank]);
        if (rank % peers_at_once == peers_at_once - 1)
            co_await complete_messages(context);
    }
    co_await complete_messages(context);
}

} // namespace

Task gather(Context& context, Span source, Blocks target, Rank root) {
    return with_root(context, root, target, source, &Messages::receive, &Messages::send);
}

Task scatter(Context& context, Blocks source, Span target, Rank root) {
    return with_root(context, root, source, target, &Messages::send, &Messages::receive);
}

// In round k, the ranks whose sum is k exchange their blocks. In place, one block is set aside.
Task alltoall(Context& context, Blocks source, Blocks target, bool in_place) {
    for (Rank round = 0; round < context.size; ++round) {
        const Rank peer = (std::uint64_t{round} + context.size - context.rank) % context.size;
        const Scratch aside(in_place && !context.shares_host_with(peer) ? source[peer].size() : 0);
        if (!context.shares_host_with(peer)) {
            copy_block(aside.bytes(), source[peer]);
            if (!target[peer].empty())
                context.messages.receive(peer, target[peer]);
            if (!source[peer].empty())
                context.messages.send(peer, in_place ? aside.bytes() : source[peer]);
        }
        if (in_place || round % peers_at_once == peers_at_once - 1)
            co_await complete_messages(context);
    }
    co_await complete_messages(context);
}

Task alltoall_in_rounds(Context& context, Blocks source, Blocks target) {
    const std::size_t ranks = context.size;
    const std::size_t size = source.unit;
    const Scratch scratch(2 * ranks * size);
    // The block in slot i has to travel i ranks. Each round moves those that have one bit set.
    const Blocks slots{scratch.bytes().data(), size, size};
    const Span outgoing = scratch.bytes().subspan(ranks * size, ranks / 2 * size);
    const Span incoming = scratch.bytes().last(ranks / 2 * size);
    for (Rank slot = 0; slot < ranks; ++slot)
        copy_block(slots[slot], source[(context.rank + std::size_t{slot}) % ranks]);
    for (std::size_t bit = 1; bit < ranks; bit *= 2) {
        std::size_t length = 0;
        for (std::size_t slot = bit; slot < ranks; slot = (slot + 1) | bit, length += size)
            copy_block(outgoing.subspan(length, size), slots[slot]);
        context.messages.receive((context.rank + ranks - bit) % ranks, incoming.first(length));
        context.messages.send((context.rank + bit) % ranks, outgoing.first(length));
        co_await complete_messages(context);
        length = 0;
        for (std::size_t slot = bit; slot < ranks; slot = (slot + 1) | bit, length += size)
            copy_block(slots[slot], incoming.subspan(length, size));
    }
    for (Rank slot = 0; slot < ranks; ++slot)
        copy_block(target[(context.rank + ranks - slot) % ranks], slots[slot]);
}

} // namespace weft::coll::between_ranks
