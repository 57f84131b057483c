// The collectives within a host that only move data.

#include "team/coll/on_host.hpp"

#include <cstring>

namespace weft::coll::on_host {

namespace {

// A broadcast publishes a chunk in pieces of at least this size, so that readers copy meanwhile.
constexpr std::size_t least_piece = 16 * ucs::KiB;
constexpr std::size_t most_pieces = 64;

// A short slice starts with the size of the writer's whole block.
constexpr std::size_t slice_header = 16;

/// Sends each rank a block of its own, from the root or else from every rank. Blocks over `limit`
/// go as messages. The others take a step for each long slice of the longest.
Task distribute(Context& context, Blocks source, Blocks target, std::optional<Local> root,
                std::size_t limit) {
    Segment& segment = *context.segment;
    const std::span<const Rank> ranks = context.hosts.local_ranks();
    const Local self = segment.self();
    const bool sends = root.value_or(self) == self;
    const auto is_long = [&segment](std::size_t size) {
        return slice_header + size > segment.short_slice();
    };
    const auto place = [&segment, is_long](Local writer, Local reader, std::size_t size) {
        return is_long(size) ? segment.slice(writer, reader, true)
                             : segment.slice(writer, reader, false) + slice_header;
    };
    const auto peer = [&segment, self](Local distance) {
        return self + distance - (self + distance < segment.size() ? 0 : segment.size());
    };

    std::size_t longest = 0;
    for (Local distance = 1; sends && distance < segment.size(); ++distance)
        if (const std::size_t size = source[ranks[peer(distance)]].size(); size <= limit)
            longest = std::max(longest, size);
    std::size_t offset = 0;
    do {
        segment.begin_step();
        if (sends) {
            while (!segment.has_room(is_long(longest)))
                co_await context.next_poll();
            for (Local distance = 1; distance < segment.size(); ++distance) {
                const Local reader = peer(distance);
                const Span block = source[ranks[reader]];
                const std::size_t size = block.size();
                std::memcpy(segment.slice(self, reader, false), &size, sizeof size);
                if (const Span piece = piece_of(block, offset, segment.long_slice()); size <= limit)
                    ucs::copy(place(self, reader, size), piece.data(), piece.size());
                else if (offset == 0)
                    context.messages.send(ranks[reader], block);
            }
            segment.publish(longest);
            if (offset == 0)
                context.deliver(target[context.rank], source[context.rank]);
        }
        for (Local distance = segment.size() - 1; distance != 0; --distance) {
            const Local writer = peer(distance);
            if (root.value_or(writer) != writer)
                continue;
            while (!segment.has_published(writer))
                co_await context.next_poll();
            longest = std::max(longest, segment.announced_size(writer));
            const Span block = target[ranks[writer]];
            std::size_t size = 0;
            std::memcpy(&size, segment.slice(writer, self, false), sizeof size);
            if (size > limit && offset == 0)
                context.messages.receive(ranks[writer], block);
            else if (size <= limit && offset < size)
                context.deliver(
                    piece_of(block, offset, segment.long_slice()),
                    {place(writer, self, size), std::min(size - offset, segment.long_slice())});
        }
        if (!root)
            segment.note_all_have_begun();
        segment.end_step();
        offset += segment.long_slice();
    } while (offset < longest);
}

/// Each rank reads from its parent, and the top from the root. A step for each chunk.
Task broadcast_by_tree(Context& context, Span data, std::optional<Local> root) {
    Segment& segment = *context.segment;
    const Tree& tree = context.tree;
    const bool has_data = root ? *root == segment.self() : !tree.parent;
    const bool writes = (root && has_data) || !tree.children.empty();
    const Local from = tree.parent.value_or(root.value_or(0));
    std::size_t size = data.size();
    std::size_t offset = 0;
    do {
        segment.begin_step();
        if (!has_data) {
            while (!segment.has_published(from))
                co_await context.next_poll();
            size = segment.announced_size(from);
        }
        const std::size_t chunk = std::min(size - offset, segment.long_capacity());
        const std::size_t piece_size = std::max(least_piece, segment.long_capacity() / most_pieces);
        while (writes && !segment.has_room(chunk > segment.short_capacity()))
            co_await context.next_poll();
        for (std::size_t at = 0, stage = 1; stage == 1 || at < chunk; at += piece_size, ++stage) {
            while (!has_data && !segment.has_published(from, stage))
                co_await context.next_poll();
            const ucs::Bytes piece(
                (has_data ? data.data() + offset : segment.payload(from, chunk)) + at,
                std::min(piece_size, chunk - at));
            if (writes) {
                ucs::copy(segment.payload(segment.self(), chunk) + at, piece.data(), piece.size());
                stage == 1 ? segment.publish(size) : segment.publish_stage(stage);
            }
            if (!has_data)
                context.deliver(piece_of(data, offset + at, piece_size), piece);
        }
        segment.end_step();
        offset += chunk;
    } while (offset < size);
}

} // namespace

Task broadcast(Context& context, Span data, std::optional<Rank> root) {
    if (!context.segment)
        return {};
    return broadcast_by_tree(context, data,
                             root ? std::optional(context.hosts.local_of(*root)) : std::nullopt);
}

Task allgather(Context& context, Span source, Blocks target) {
    if (!context.segment) {
        context.deliver(target[context.rank], source);
        co_return;
    }
    Segment& segment = *context.segment;
    const std::span<const Rank> ranks = context.hosts.local_ranks();
    const std::size_t capacity = segment.long_capacity();
    const Local self = segment.self();
    std::size_t longest = 0;
    for (const Rank rank : ranks)
        longest = std::max(longest, target[rank].size());
    context.messages.truncated |= source.size() > target[context.rank].size();
    source = piece_of(source, 0, target[context.rank].size());

    for (std::size_t offset = 0; offset < longest; offset += capacity) {
        const Span own = piece_of(source, offset, capacity);
        segment.begin_step();
        while (!segment.has_room(own.size() > segment.short_capacity()))
            co_await context.next_poll();
        ucs::copy(segment.payload(self, own.size()), own.data(), own.size());
        segment.publish(own.size());
        copy_block(piece_of(target[context.rank], offset, capacity), own);
        for (Local other = self; (other = other + 1 < segment.size() ? other + 1 : 0) != self;) {
            while (!segment.has_published(other))
                co_await context.next_poll();
            const std::size_t size = segment.announced_size(other);
            context.deliver(piece_of(target[ranks[other]], offset, capacity),
                            {segment.payload(other, size), size});
        }
        segment.note_all_have_begun();
        segment.end_step();
    }
}

Task gather(Context& context, Span source, Blocks target, Rank root) {
    if (context.rank == root)
        context.deliver(target[root], source);
    if (!context.segment)
        co_return;
    Segment& segment = *context.segment;
    segment.begin_step();
    if (context.rank != root) {
        while (!segment.has_room(false))
            co_await context.next_poll();
        if (source.size() <= segment.short_capacity())
            ucs::copy(segment.payload(segment.self(), source.size()), source.data(), source.size());
        else
            context.messages.send(root, source);
        segment.publish(source.size());
    }
    for (Local writer = 0; context.rank == root && writer < segment.size(); ++writer) {
        if (writer == segment.self())
            continue;
        while (!segment.has_published(writer))
            co_await context.next_poll();
        const Rank rank = context.hosts.local_ranks()[writer];
        if (const std::size_t size = segment.announced_size(writer);
            size <= segment.short_capacity())
            context.deliver(target[rank], {segment.payload(writer, size), size});
        else
            context.messages.receive(rank, target[rank]);
    }
    segment.end_step();
}

// A long block that goes one way is quicker as a message, which both sides copy at once.
Task scatter(Context& context, Blocks source, Span target, Rank root) {
    if (!context.segment)
        return context.deliver(target, source[root]), Task();
    return distribute(context, source, Blocks::single(target), context.hosts.local_of(root),
                      context.segment->short_slice() - slice_header);
}

Task alltoall(Context& context, Blocks source, Blocks target, bool in_place) {
    if (!context.segment)
        return context.deliver(target[context.rank], source[context.rank]), Task();
    return distribute(context, source, target, std::nullopt, in_place ? SIZE_MAX : SIZE_MAX);
}

} // namespace weft::coll::on_host
