#pragma once

#include "ucp/proto/held_message.hpp"
#include "ucp/request.hpp"

namespace weft::ucp {

/// The posted receives that share a mask, by their masked tag.
struct PostedTable {
    std::uint64_t mask = 0;
    KeyIndex receives;
};

/// Receives that await a message. A tag is looked up once per mask in use, and serial numbers
/// pick the earliest of the candidates, so wildcards cost the same as exact tags.
class PostedReceives {
public:
    /// Throws `std::bad_alloc`, and then has changed nothing.
    void post(Request& request, std::uint64_t tag, std::uint64_t mask) {
        PostedTable& table = table_for(mask);
        request.info.sender_tag = tag & mask;
        table.receives.push(tag & mask, request);
        request.posted_in = &table;
        request.serial = next_serial_++;
    }

    /// Removes and returns the earliest receive that the tag matches, with the tag noted in it.
    Request* take(std::uint64_t tag) noexcept {
        Request* earliest = nullptr;
        for (const auto& table : tables_) {
            auto* request = static_cast<Request*>(table->receives.front(tag & table->mask));
            if (request != nullptr && (earliest == nullptr || request->serial < earliest->serial))
                earliest = request;
        }
        if (earliest != nullptr) {
            remove(*earliest);
            earliest->info.sender_tag = tag;
        }
        return earliest;
    }

    void remove(Request& request) noexcept {
        PostedTable& table = *std::exchange(request.posted_in, nullptr);
        table.receives.remove(request.info.sender_tag, request);
        if (tables_.size() > tables_kept && table.receives.empty()) [[unlikely]]
            drop(table);
    }

    /// Ends every receive as cancelled, without running client code.
    void disown_all() noexcept;

private:
    // Empty tables stay for reuse up to this many, since each costs every later match a look.
    static constexpr std::size_t tables_kept = 8;

    PostedTable& table_for(std::uint64_t mask) {
        for (const auto& table : tables_)
            if (table->mask == mask)
                return *table;
        return add_table(mask);
    }

    PostedTable& add_table(std::uint64_t mask);
    void drop(const PostedTable& table) noexcept;

    std::vector<std::unique_ptr<PostedTable>> tables_;
    std::uint64_t next_serial_ = 0;
};

/// Messages that await a receive, in order of arrival.
///
/// A program that takes them in that order never builds an index. Otherwise each mask that it asks
/// with gets one, which is brought up to date only when it is used.
class UnexpectedMessages {
public:
    void push(HeldMessage& message) noexcept {
        message.serial = next_serial_++;
        arrivals_.push_back(message);
        for (Index& index : active())
            if (index.unindexed == nullptr)
                index.unindexed = &message;
    }

    /// The earliest message that matches.
    HeldMessage* find(std::uint64_t tag, std::uint64_t mask) noexcept {
        HeldMessage* first = arrivals_.first();
        return first == nullptr || ((first->tag ^ tag) & mask) == 0 ? first : search(tag, mask);
    }

    HeldMessage* oldest() const noexcept { return arrivals_.first(); }

    /// The message is left on no list.
    void remove(HeldMessage& message) noexcept {
        if (active_ != 0)
            unindex(message);
        message.unlink();
    }

private:
    struct Index {
        std::uint64_t mask = 0;
        std::uint64_t last_search = 0;
        HeldMessage* unindexed = nullptr; ///< the first message that is not in it yet
        KeyIndex messages;
    };

    std::span<Index> active() noexcept { return std::span(indexes_).first(active_); }

    HeldMessage* search(std::uint64_t tag, std::uint64_t mask) noexcept;
    Index* index_for(std::uint64_t mask) noexcept;
    void unindex(HeldMessage& message) noexcept;

    ucs::List<HeldMessage> arrivals_;
    std::size_t active_ = 0;
    std::uint64_t next_serial_ = 0;
    std::uint64_t searches_ = 0;
    std::array<Index, MaskLinks::count> indexes_;
};

} // namespace weft::ucp
