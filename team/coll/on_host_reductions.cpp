// Reductions within a host. The order of the operands depends only on the size and the tree.

#include "team/coll/on_host.hpp"

#include <cstring>

namespace weft::coll::on_host {

namespace {

// Past this, reading all the top's payloads costs more than the slices' second wait.
constexpr std::size_t most_bytes_from_top = 16 * ucs::KiB;

// A run of this size stays in the first-level cache while all its operands are added to it.
constexpr std::size_t run_size = 8 * ucs::KiB;

struct Reduction {
    Span source;
    std::byte* target; ///< null at a rank that gets no result
    Combine combine;
};

[[noreturn, gnu::cold]] void throw_mismatch(const Context& context, Local other, std::size_t own) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM,
                     "rank {} gave {} bytes where rank {} gave {}; all ranks must call the same "
                     "collectives in the same order, with the same counts",
                     context.hosts.local_ranks()[other], context.segment->announced_size(other),
                     context.rank, own);
}

void check_size(const Context& context, Local other, std::size_t own) {
    if (context.segment->announced_size(other) != own) [[unlikely]]
        throw_mismatch(context, other, own);
}

bool goes_by_tree(const Context& context, std::size_t size) noexcept {
    return size <= context.segment->short_capacity() &&
           size * (context.tree.top.size() - 1) <= most_bytes_from_top;
}

[[gnu::always_inline]] inline bool has_top_published(Context& context) noexcept {
    Segment& segment = *context.segment;
    for (const Local member : context.tree.top)
        if (member != segment.self() && !segment.has_published(member))
            return false;
    return true;
}

/// Ends a step by combining the payloads of the top. `own` is a copy of this rank's payload, or the
/// payload.
[[gnu::always_inline]] inline void combine_top(Context& context, const Reduction& work,
                                               const std::byte* own) {
    Segment& segment = *context.segment;
    const std::size_t size = work.source.size();
    // Reading its own payload would take those lines back from the others. That is needed only if
    // the first results overwrite the source.
    if (own == work.target && context.tree.top.size() > 2)
        own = segment.payload(segment.self(), size);
    const std::byte* result = nullptr;
    for (const Local member : context.tree.top) {
        const std::byte* operand = own;
        if (member != segment.self()) {
            check_size(context, member, size);
            operand = segment.take_payload(member, size);
        }
        if (result != nullptr && size != 0)
            work.combine(work.target, result, operand, size);
        result = result != nullptr ? work.target : operand;
    }
    if (context.tree.top.size() == 1)
        copy_block({work.target, size}, {result, size});
    segment.note_all_have_begun();
    segment.end_step();
}

Task collect_from_top(Context& context, Reduction work, const std::byte* own) {
    while (!has_top_published(context))
        co_await context.next_poll();
    combine_top(context, work, own);
}

/// In a step that has begun, each rank publishes its subtree's result. Those that `collect` then
/// combine the top's.
Task climb_tree(Context& context, Reduction work, bool collects) {
    Segment& segment = *context.segment;
    const std::size_t size = work.source.size();
    while (!segment.has_room(size))
        co_await context.next_poll();
    std::byte* const payload = segment.payload(segment.self(), size);
    const std::byte* own = work.source.data();
    for (const Local child : context.tree.children) {
        while (!segment.has_published(child))
            co_await context.next_poll();
        check_size(context, child, size);
        if (size != 0)
            work.combine(payload, own, segment.payload(child, size), size);
        own = payload;
    }
    copy_block({payload, size}, {own, size});
    segment.publish(size);
    if (collects)
        co_await collect_from_top(context, work, own);
    else
        segment.end_step();
}

Task reduce_by_tree(Context& context, const Reduction& work, bool collects) {
    context.segment->begin_step();
    return climb_tree(context, work, collects);
}

Task allreduce_by_tree(Context& context, Reduction work) {
    co_await reduce_by_tree(context, work, !context.tree.parent);
    co_await broadcast(context, Span(work.target, work.source.size()), std::nullopt);
    context.segment->note_all_have_begun(1);
}

/// On a flat tree it is one step, which needs no coroutine unless it has to wait for long.
[[gnu::always_inline]] inline Task allreduce_short(Context& context, const Reduction& work) {
    Segment& segment = *context.segment;
    if (context.tree.top.size() != segment.size())
        return allreduce_by_tree(context, work);
    segment.begin_step(Segment::Step::mutual);
    const std::size_t size = work.source.size();
    if (!segment.has_room(size))
        return climb_tree(context, work, true);
    copy_bytes(segment.payload(segment.self(), size), work.source.data(), size);
    segment.publish(size);
    if (!has_top_published(context))
        return collect_from_top(context, work, work.source.data());
    combine_top(context, work, work.source.data());
    return {};
}

/// Where a rank's operand for the owner of a slice lies. The owner leaves its result in that of the
/// next rank. Between two ranks that place changes hands within each step, and needs no swap.
std::byte* operand_place(const Segment& segment, Local writer, Local owner) noexcept {
    return segment.size() == 2 ? segment.fixed_slice(writer, owner, true)
                               : segment.slice(writer, owner, true);
}

/// Combines this rank's slice of all operands, and copies the result to `target` unless that is
/// null. `target` may overlap `own` if it starts no later.
void reduce_own_slice(const Segment& segment, Span own, std::byte* target, Combine combine) {
    const Local self = segment.self();
    const Local next = segment.next(self);
    for (std::size_t at = 0; at < own.size(); at += run_size) {
        const std::size_t size = std::min(run_size, own.size() - at);
        std::byte* const result = operand_place(segment, next, self) + at;
        combine(result, own.data() + at, result, size);
        for (Local other = segment.next(next); other != self; other = segment.next(other))
            combine(result, result, operand_place(segment, other, self) + at, size);
        if (target != nullptr)
            copy_bytes(target + at, result, size);
    }
}

/// Begins a step in which each rank gives each other one its operands for that one's slice, and
/// waits for all of its own. `slice_of` gives a rank's slice of the source.
template <class SliceOf>
Task exchange_operands(Context& context, SliceOf slice_of, std::size_t total) {
    Segment& segment = *context.segment;
    const Local self = segment.self();
    segment.begin_step();
    while (!segment.has_room(segment.long_capacity()))
        co_await context.next_poll();
    for (Local owner = segment.next(self); owner != self; owner = segment.next(owner)) {
        const Span slice = slice_of(owner);
        copy_bytes(operand_place(segment, self, owner), slice.data(), slice.size());
    }
    segment.publish(total);
    for (Local other = segment.next(self); other != self; other = segment.next(other)) {
        while (!segment.has_published(other))
            co_await context.next_poll();
        check_size(context, other, total);
    }
    segment.note_all_have_begun();
}

/// A step for each chunk: every rank reduces one slice of it, and then copies the others' results.
Task reduce_by_slices(Context& context, Reduction work) {
    Segment& segment = *context.segment;
    const Local self = segment.self();
    const std::size_t chunk_size = segment.size() * segment.long_slice();
    for (std::size_t offset = 0; offset < work.source.size(); offset += chunk_size) {
        const Shares slices =
            Shares::even(piece_of(work.source, offset, chunk_size), segment.size());
        const auto slice_of = [slices](Local owner) { return slices.range(owner, owner + 1); };
        co_await exchange_operands(context, slice_of, work.source.size());

        std::byte* const chunk = work.target != nullptr ? work.target + offset : nullptr;
        reduce_own_slice(segment, slice_of(self),
                         chunk != nullptr ? chunk + slices.start(self) : nullptr, work.combine);
        segment.publish_stage(2);
        for (Local owner = segment.next(self); chunk != nullptr && owner != self;
             owner = segment.next(owner)) {
            while (!segment.has_published(owner, 2))
                co_await context.next_poll();
            copy_bytes(chunk + slices.start(owner),
                       operand_place(segment, segment.next(owner), owner), slice_of(owner).size());
        }
        segment.end_step();
    }
}

} // namespace

Task barrier(Context& context) {
    return context.segment ? allreduce_short(context, {}) : Task();
}

Task arrive(Context& context, Rank root) {
    return context.segment ? reduce_by_tree(context, {}, context.rank == root) : Task();
}

Task reduce(Context& context, Span source, std::byte* target, Combine combine, Rank root) {
    if (!context.segment)
        return copy_block({target, source.size()}, source), Task();
    const Reduction work{source, context.rank == root ? target : nullptr, combine};
    return goes_by_tree(context, source.size())
               ? reduce_by_tree(context, work, context.rank == root)
               : reduce_by_slices(context, work);
}

Task allreduce(Context& context, Span source, std::byte* target, Combine combine) {
    if (!context.segment)
        return copy_block({target, source.size()}, source), Task();
    return goes_by_tree(context, source.size())
               ? allreduce_short(context, {source, target, combine})
               : reduce_by_slices(context, {source, target, combine});
}

Task reduce_scatter(Context& context, Blocks source, std::byte* target, Combine combine) {
    if (!context.segment) {
        copy_block({target, source[context.rank].size()}, source[context.rank]);
        co_return;
    }
    Segment& segment = *context.segment;
    const std::span<const Rank> ranks = context.hosts.local_ranks();
    std::size_t longest = 0;
    for (const Rank rank : ranks)
        longest = std::max(longest, source[rank].size());
    for (std::size_t offset = 0; offset < longest; offset += segment.long_slice()) {
        const auto slice_of = [&source, ranks, offset, size = segment.long_slice()](Local owner) {
            return piece_of(source[ranks[owner]], offset, size);
        };
        co_await exchange_operands(context, slice_of, longest);
        if (const Span own = slice_of(segment.self()); !own.empty())
            reduce_own_slice(segment, own, target + offset, combine);
        segment.end_step();
    }
}

} // namespace weft::coll::on_host
