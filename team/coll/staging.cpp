#include "team/coll/staging.hpp"

#include "team/coll/algorithms.hpp"

#include <weft/runtime.h>

namespace weft::coll {

namespace {

bool is_on_host(const Blocks& blocks, Rank count) noexcept {
    for (Rank rank = 0; rank < count; ++rank)
        if (!blocks[rank].empty())
            return weft_is_host_memory(blocks[rank].data()) != 0;
    return true;
}

/// Room for a buffer's blocks, one after the other.
class Stage {
public:
    Stage(const Blocks& original, Rank count)
        : offsets_(offsets_of(original, count)),
          scratch_(offsets_.back()), blocks{scratch_.bytes().data(), original.unit,
                                            count > 1 ? 1U : 0U, original.counts,
                                            count > 1 ? offsets_.data() : nullptr} {}

private:
    static std::vector<std::ptrdiff_t> offsets_of(const Blocks& original, Rank count) {
        std::vector<std::ptrdiff_t> offsets{0};
        for (Rank rank = 0; rank < count; ++rank)
            offsets.push_back(offsets.back() + std::ssize(original[rank]));
        return offsets;
    }

    std::vector<std::ptrdiff_t> offsets_;
    Scratch scratch_;

public:
    const Blocks blocks;
};

Task copy_by_messages(Context& context, Blocks to, Blocks from, Rank count) {
    for (Rank rank = 0; rank < count; ++rank) {
        if (!from[rank].empty()) {
            context.messages.receive(context.rank, to[rank]);
            context.messages.send(context.rank, from[rank]);
        }
        co_await complete_messages(context);
    }
}

} // namespace

bool is_in_host_memory(const Call& call) noexcept {
    return is_on_host(call.source, call.source_blocks) &&
           is_on_host(call.target, call.target_blocks);
}

Task run_staged(Context& context, const Call& call) {
    const Stage source(call.source, call.source_blocks);
    const Stage target(call.target, call.target_blocks);
    // `in_place` stays set, since the other ranks' part of an alltoall depends on it.
    Call staged = call;
    staged.source = source.blocks;
    staged.target = target.blocks;
    co_await copy_by_messages(context, source.blocks, call.source, call.source_blocks);
    // The target has the root's data in a broadcast, and a short block leaves some of it as it is.
    co_await copy_by_messages(context, target.blocks, call.target, call.target_blocks);
    co_await run_algorithm(context, staged);
    co_await copy_by_messages(context, call.target, target.blocks, call.target_blocks);
}

} // namespace weft::coll
