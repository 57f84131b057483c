#pragma once

#include "ucp/core/held_message.hpp"
#include "ucp/core/request_pool.hpp"

namespace weft::ucp::tag {

/// The posted receives that share a mask, by their masked tag.
struct PostedTable {
    std::uint64_t mask = 0;
    ucs::KeyIndex receives;
};

/// A receive that awaits its message. It keeps its tag and mask in the request's `info`. The fields
/// here are written only if it moves to a table.
struct PostedReceive final : Operation, ucs::KeyLink {
    static constexpr RequestKind kind = RequestKind::posted_receive;

    void cancel() noexcept override;
    std::string describe() const override;

    PostedTable* table;
    std::uint64_t serial; ///< its order among the receives in all tables
};

/// Receives that await a message.
///
/// They wait in a line, and a message that matches the first takes it. One that a message passes
/// over moves to its mask's table. There a tag is looked up once per mask in use, and serial
/// numbers pick the earliest of the candidates, so wildcards cost the same as exact tags.
class PostedReceives {
public:
    [[gnu::always_inline]] void post(Request& request, std::uint64_t tag,
                                     std::uint64_t mask) noexcept {
        request.info.sender_tag = tag & mask;
        request.info.length = mask;
        request.start<PostedReceive>();
        line_.push_new(request);
    }

    /// The oldest receive, if it is in the line and the tag matches it.
    Request* first_if_matched(std::uint64_t tag) const noexcept {
        return in_tables_ == 0 && !line_.empty() && matches(line_.front(), tag) ? &line_.front()
                                                                                : nullptr;
    }

    bool empty() const noexcept { return in_tables_ == 0 && line_.empty(); }

    void remove_from_line(Request& request) noexcept {
        request.kind = RequestKind::none;
        request.leave_queue();
    }

    /// Removes and returns the earliest receive that the tag matches, with the tag noted in it.
    /// Throws `std::bad_alloc`, and then has removed nothing.
    Request* take(std::uint64_t tag);

    void remove(Request& request) noexcept;

    template <class Visit>
    void for_each(Visit&& visit) {
        for (const auto& table : tables_)
            if (!table->receives.empty())
                table->receives.for_each([&](ucs::KeyLink& link) {
                    visit(static_cast<PostedReceive&>(link).request());
                });
        for (Request& request : line_)
            visit(request);
    }

    /// Ends every receive as cancelled, without running client code.
    void disown_all() noexcept;

private:
    static bool matches(const Request& request, std::uint64_t tag) noexcept {
        return (tag & request.info.length) == request.info.sender_tag;
    }

    Request* find_in_tables(std::uint64_t tag) const noexcept;
    void move_to_table(Request& request);
    PostedTable& table_for(std::uint64_t mask);

    ucs::List<Request, InQueue> line_; ///< all of them newer than those in the tables
    std::size_t in_tables_ = 0;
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

    bool empty() const noexcept { return arrivals_.empty(); }
    HeldMessage* oldest() const noexcept { return arrivals_.first(); }

    template <class Visit>
    void for_each(Visit&& visit) {
        for (HeldMessage& message : arrivals_)
            visit(message);
    }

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
        ucs::KeyIndex messages;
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

} // namespace weft::ucp::tag
