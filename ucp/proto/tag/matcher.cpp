#include "ucp/proto/tag/matcher.hpp"

#include <algorithm>

namespace weft::ucp::tag {

namespace {

// Empty tables stay for reuse up to this many, since each costs every later match a look.
constexpr std::size_t tables_kept = 8;

// A match this close to the front is found faster by walking than by hashing.
constexpr std::size_t walk_limit = 8;

// With more masks than indexes, the extra ones walk, until an index has gone unused this long.
constexpr std::uint64_t searches_before_reuse = 64;

HeldMessage& owner_of(ucs::KeyLink& link, std::size_t index) noexcept {
    return static_cast<HeldMessage&>(*reinterpret_cast<MaskLinks*>(&link - index));
}

} // namespace

Request* PostedReceives::take(std::uint64_t tag) {
    Request* request = in_tables_ != 0 ? find_in_tables(tag) : nullptr;
    while (request == nullptr && !line_.empty()) {
        if (matches(line_.front(), tag))
            request = &line_.front();
        else
            move_to_table(line_.front());
    }
    if (request != nullptr) {
        remove(*request);
        request->info.sender_tag = tag;
    }
    return request;
}

Request* PostedReceives::find_in_tables(std::uint64_t tag) const noexcept {
    const PostedReceive* earliest = nullptr;
    for (const auto& table : tables_) {
        const auto* receive = static_cast<PostedReceive*>(table->receives.front(tag & table->mask));
        if (receive != nullptr && (earliest == nullptr || receive->serial < earliest->serial))
            earliest = receive;
    }
    return earliest != nullptr ? &earliest->request() : nullptr;
}

void PostedReceives::move_to_table(Request& request) {
    PostedTable& table = table_for(request.info.length);
    auto& receive = request.as<PostedReceive>();
    table.receives.push(request.info.sender_tag, receive);
    request.leave_queue();
    receive.table = &table;
    receive.serial = next_serial_++;
    ++in_tables_;
}

PostedTable& PostedReceives::table_for(std::uint64_t mask) {
    PostedTable* unused = nullptr;
    for (const auto& table : tables_) {
        if (table->mask == mask)
            return *table;
        unused = table->receives.empty() ? table.get() : unused;
    }
    PostedTable& table =
        unused != nullptr ? *unused : *tables_.emplace_back(std::make_unique<PostedTable>());
    table.mask = mask;
    return table;
}

void PostedReceives::remove(Request& request) noexcept {
    if (request.linked()) {
        remove_from_line(request);
        return;
    }
    auto& receive = request.as<PostedReceive>();
    request.kind = RequestKind::none;
    --in_tables_;
    PostedTable* table = receive.table;
    table->receives.remove(request.info.sender_tag, receive);
    if (tables_.size() > tables_kept && table->receives.empty())
        std::erase_if(tables_, [&](const auto& candidate) { return candidate.get() == table; });
}

void PostedReceives::disown_all() noexcept {
    for (const auto& table : tables_)
        table->receives.clear([&](ucs::KeyLink& link) {
            line_.push_back(static_cast<PostedReceive&>(link).request());
        });
    in_tables_ = 0;
    while (Request* request = line_.first()) {
        remove_from_line(*request);
        request->disown();
        request->info = {};
        request->complete(UCS_ERR_CANCELED);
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
            ucs::KeyLink* link = index->messages.front(tag & mask);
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
            index->messages.clear([](ucs::KeyLink&) {});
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

} // namespace weft::ucp::tag
