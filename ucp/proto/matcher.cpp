#include "ucp/proto/matcher.hpp"

#include <algorithm>

namespace weft::ucp {

namespace {

// A match this close to the front is found faster by walking than by hashing.
constexpr std::size_t walk_limit = 8;

// With more masks than indexes, the extra ones walk, until an index has gone unused this long.
constexpr std::uint64_t searches_before_reuse = 64;

HeldMessage& owner_of(KeyLink& link, std::size_t index) noexcept {
    return static_cast<HeldMessage&>(*reinterpret_cast<MaskLinks*>(&link - index));
}

} // namespace

PostedTable& PostedReceives::add_table(std::uint64_t mask) {
    const auto unused =
        std::ranges::find_if(tables_, [](const auto& table) { return table->receives.empty(); });
    PostedTable& table =
        unused != tables_.end() ? **unused : *tables_.emplace_back(std::make_unique<PostedTable>());
    table.mask = mask;
    return table;
}

void PostedReceives::drop(const PostedTable& table) noexcept {
    std::erase_if(tables_, [&](const auto& candidate) { return candidate.get() == &table; });
}

void PostedReceives::disown_all() noexcept {
    for (const auto& table : tables_) {
        table->receives.clear([](KeyLink& link) {
            auto& request = static_cast<Request&>(link);
            request.posted_in = nullptr;
            request.disown();
            request.complete(UCS_ERR_CANCELED);
        });
    }
}

HeldMessage* UnexpectedMessages::search(std::uint64_t tag, std::uint64_t mask) noexcept {
    HeldMessage* message = arrivals_.first();
    const auto walk = [&](std::size_t steps) {
        for (; message != nullptr && steps > 0; --steps, message = arrivals_.after(*message))
            if (((message->tag ^ tag) & mask) == 0)
                return true;
        return message == nullptr;
    };
    if (walk(walk_limit))
        return message;

    if (Index* index = index_for(mask)) {
        const auto slot = static_cast<std::size_t>(index - indexes_.data());
        try {
            for (HeldMessage*& next = index->unindexed; next; next = arrivals_.after(*next))
                index->messages.push(next->tag & mask, next->by_mask[slot]);
            KeyLink* link = index->messages.front(tag & mask);
            return link != nullptr ? &owner_of(*link, slot) : nullptr;
        } catch (const std::bad_alloc&) {
            // Walking needs no memory.
        }
    }
    walk(SIZE_MAX);
    return message;
}

UnexpectedMessages::Index* UnexpectedMessages::index_for(std::uint64_t mask) noexcept {
    ++searches_;
    Index* index = std::to_address(std::ranges::find(active(), mask, &Index::mask));
    if (index == indexes_.data() + active_) {
        if (active_ < indexes_.size()) {
            ++active_;
        } else {
            index = std::ranges::min_element(indexes_, {}, &Index::last_search);
            if (searches_ - index->last_search < searches_before_reuse)
                return nullptr;
            index->messages.clear([](KeyLink&) {});
        }
        index->mask = mask;
        index->unindexed = arrivals_.first();
    }
    index->last_search = searches_;
    return index;
}

void UnexpectedMessages::unindex(HeldMessage& message) noexcept {
    HeldMessage* next = arrivals_.after(message);
    for (std::size_t slot = 0; slot < active_; ++slot) {
        Index& index = indexes_[slot];
        if (index.unindexed == &message)
            index.unindexed = next;
        else if (index.unindexed == nullptr || message.serial < index.unindexed->serial)
            index.messages.remove(message.tag & index.mask, message.by_mask[slot]);
    }
    // With the last message gone the indexes are empty, and cost nothing until needed again.
    if (next == nullptr && arrivals_.first() == &message)
        active_ = 0;
}

} // namespace weft::ucp
