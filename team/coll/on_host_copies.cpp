// The collectives within a host that only move data.

#include "team/coll/on_host.hpp"

#include <cstring>

namespace weft::coll::on_host {

namespace {

// A broadcast publishes a chunk in pieces of at least this size, so that readers copy meanwhile.
constexpr std::size_t least_piece = 16 * ucs::KiB;
constexpr std::size_t most_pieces = 64;

/// Where one step has the blocks that differ for each reader. A block's size is at the start of its
/// short slice. With two ranks there is one block, which goes as a plain payload.
class Mailboxes {
public:
    explicit Mailboxes(Segment& segment) noexcept
        : segment_(segment), is_pair_(segment.size() == 2) {}

    std::size_t short_capacity() const noexcept {
        return is_pair_ ? segment_.short_capacity() : segment_.short_slice() - header;
    }

    /// A longer block takes several steps.
    std::size_t capacity() const noexcept {
        return is_pair_ ? segment_.long_capacity() : segment_.long_slice();
    }

    bool has_room(std::size_t longest) const noexcept {
        return segment_.has_room(is_pair_                     ? longest
                                 : longest > short_capacity() ? segment_.long_capacity()
                                                              : segment_.short_capacity());
    }

    /// Writes the block's size, and gives the place for this step's piece of it.
    std::byte* address(Local reader, std::size_t size) noexcept {
        last_size_ = size;
        if (is_pair_)
            return segment_.payload(segment_.self(), size);
        std::memcpy(segment_.slice(segment_.self(), reader, false), &size, sizeof size);
        return place(segment_.self(), reader, size);
    }

    /// Others then read `longest` as the announced size, or else a pair's one size.
    void publish(std::size_t longest) const noexcept {
        segment_.publish(is_pair_ ? last_size_ : longest);
    }

    std::size_t size_from(Local writer) const noexcept {
        std::size_t size = segment_.announced_size(writer);
        if (!is_pair_)
            std::memcpy(&size, segment_.slice(writer, segment_.self(), false), sizeof size);
        return size;
    }

    const std::byte* piece_from(Local writer, std::size_t size) const noexcept {
        return is_pair_ ? segment_.take_payload(writer, size)
                        : place(writer, segment_.self(), size);
    }

private:
    static constexpr std::size_t header = 16;

    std::byte* place(Local writer, Local reader, std::size_t size) const noexcept {
        return size > short_capacity() ? segment_.slice(writer, reader, true)
                                       : segment_.slice(writer, reader, false) + header;
    }

    Segment& segment_;
    bool is_pair_;
    std::size_t last_size_ = 0;
};

/// Sends each rank a block of its own, from the root or else from every rank. Blocks over `limit`
/// go as messages. The others take as many steps as the longest of them needs.
Task distribute(Context& context, Blocks source, Blocks target, std::optional<Local> root,
                std::size_t limit) {
    Segment& segment = *context.segment;
    Mailboxes mailboxes(segment);
    const std::span<const Rank> ranks = context.hosts.local_ranks();
    const Local self = segment.self();
    const bool sends = root.value_or(self) == self;
    const std::size_t capacity = mailboxes.capacity();
    std::size_t longest = 0;
    for (Local reader = self; sends && (reader = segment.next(reader)) != self;)
        if (const std::size_t size = source[ranks[reader]].size(); size <= limit)
            longest = std::max(longest, size);

    for (std::size_t offset = 0; offset == 0 || offset < longest; offset += capacity) {
        segment.begin_step(root ? Segment::Step::any : Segment::Step::mutual);
        while (sends && !mailboxes.has_room(longest))
            co_await context.next_poll();
        for (Local reader = self; sends && (reader = segment.next(reader)) != self;) {
            const Span block = source[ranks[reader]];
            const Span piece = piece_of(block, offset, capacity);
            std::byte* const place = mailboxes.address(reader, block.size());
            if (block.size() <= limit)
                copy_bytes(place, piece.data(), piece.size());
            else if (offset == 0)
                context.messages.send(ranks[reader], block);
        }
        if (sends)
            mailboxes.publish(longest);
        if (sends && offset == 0)
            context.deliver(target[context.rank], source[context.rank]);

        for (Local writer = self; (writer = segment.next(writer)) != self;) {
            if (root.value_or(writer) != writer)
                continue;
            while (!segment.has_published(writer))
                co_await context.next_poll();
            if (segment.announced_size(writer) <= limit)
                longest = std::max(longest, segment.announced_size(writer));
            const Span block = target[ranks[writer]];
            const std::size_t size = mailboxes.size_from(writer);
            if (size > limit && offset == 0)
                context.messages.receive(ranks[writer], block);
            else if (size <= limit && offset < size)
                context.deliver(
                    piece_of(block, offset, capacity),
                    {mailboxes.piece_from(writer, size), std::min(size - offset, capacity)});
        }
        if (!root)
            segment.note_all_have_begun();
        segment.end_step();
    }
    if (context.messages.are_pending())
        co_await complete_messages(context);
}

/// Ends a step of two ranks by sending the data as a message. That suits the way that it flows:
/// back and forth in bounce buffers, and one way past the caches or by single copy.
Task pass_by_message(Context& context, Span data, bool sends) {
    Segment& segment = *context.segment;
    const Rank other = context.hosts.local_ranks()[1 - segment.self()];
    if (sends) {
        while (!segment.has_room(0))
            co_await context.next_poll();
        segment.publish(data.size());
        context.messages.send(other, data);
    } else {
        context.messages.receive(other, data);
    }
    segment.end_step();
    co_await complete_messages(context);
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
        if (segment.size() == 2 && size > segment.short_capacity()) {
            co_await pass_by_message(context, data, has_data);
            co_return;
        }
        const std::size_t chunk = std::min(size - offset, segment.long_capacity());
        const std::size_t piece_size = std::max(least_piece, segment.long_capacity() / most_pieces);
        while (writes && !segment.has_room(chunk))
            co_await context.next_poll();
        for (std::size_t at = 0, stage = 1; stage == 1 || at < chunk; at += piece_size, ++stage) {
            while (!has_data && !segment.has_published(from, stage))
                co_await context.next_poll();
            const ucs::Bytes piece(
                (has_data ? data.data() + offset : segment.payload(from, chunk)) + at,
                std::min(piece_size, chunk - at));
            if (writes) {
                copy_bytes(segment.payload(segment.self(), chunk) + at, piece.data(), piece.size());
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
        segment.begin_step(Segment::Step::mutual);
        while (!segment.has_room(own.size()))
            co_await context.next_poll();
        copy_bytes(segment.payload(self, own.size()), own.data(), own.size());
        segment.publish(own.size());
        copy_block(piece_of(target[context.rank], offset, capacity), own);
        for (Local other = self; (other = segment.next(other)) != self;) {
            while (!segment.has_published(other))
                co_await context.next_poll();
            const std::size_t size = segment.announced_size(other);
            context.deliver(piece_of(target[ranks[other]], offset, capacity),
                            {segment.take_payload(other, size), size});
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
        while (!segment.has_room(source.size() <= segment.short_capacity() ? source.size() : 0))
            co_await context.next_poll();
        if (source.size() <= segment.short_capacity())
            copy_bytes(segment.payload(segment.self(), source.size()), source.data(),
                       source.size());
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
    if (context.messages.are_pending())
        co_await complete_messages(context);
}

// A long block that goes one way is quicker as a message, which both sides copy at once.
Task scatter(Context& context, Blocks source, Span target, Rank root) {
    if (!context.segment)
        return context.deliver(target, source[root]), Task();
    return distribute(context, source, Blocks::single(target), context.hosts.local_of(root),
                      Mailboxes(*context.segment).short_capacity());
}

Task alltoall(Context& context, Blocks source, Blocks target) {
    if (!context.segment)
        return context.deliver(target[context.rank], source[context.rank]), Task();
    return distribute(context, source, target, std::nullopt, SIZE_MAX);
}

} // namespace weft::coll::on_host
