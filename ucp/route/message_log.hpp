#pragma once

#include "ucp/wire/messages.hpp"

#include <array>
#include <cassert>
#include <list>
#include <memory>

namespace weft::ucp {

/// Messages that may have to be sent again, oldest first. Its positions count as `wire::weight`
/// does, from the first message that was ever appended.
///
/// A payload is a copy, or else a **loan**: it stays in the buffer that it was sent from until the
/// lender calls `end_loans`. If memory runs out the log drops all that it has, which the positions
/// then show.
class MessageLog {
public:
    /// It holds until the log changes. A message that has been cut has its position advanced.
    struct Front {
        uct::Kind kind;
        ucs::Bytes header;
        uct::Slice payload;
    };

    bool empty() const noexcept { return begin_.messages == end_.messages; }
    std::uint64_t begin() const noexcept { return begin_.position; }
    std::uint64_t end() const noexcept { return end_.position; }

    static constexpr std::size_t size_for(std::size_t header, std::size_t payload) noexcept {
        return sizeof(Entry) + padded(header) + padded(payload);
    }

    /// Whether a message of that `size_for` can be appended as it is.
    bool has_room(std::size_t size) const noexcept {
        return static_cast<std::size_t>(limit_ - next_) >= size;
    }

    /// False if there is no memory. The caller then calls `skip` in place of `append`.
    bool make_room(std::size_t size) noexcept;
    void skip(uct::Kind kind, std::size_t payload_size) noexcept;

    /// Both need room, which for a loan is that of its header.
    [[gnu::always_inline]] void append(uct::Kind kind, ucs::Bytes header,
                                       ucs::Bytes payload) noexcept {
        ucs::copy(
            add_entry(kind, header, payload.size(), wire::weight(kind, payload.size()), false),
            payload.data(), payload.size());
    }

    /// The same for the usual short message, which can't be cut. It needs room for `short_size`.
    static constexpr std::size_t short_payload = 64;
    static constexpr std::size_t short_size = 96;
    [[gnu::always_inline]] void append_short(uct::Kind kind, std::uint64_t header,
                                             ucs::Bytes payload) noexcept {
        assert(!wire::is_divisible(kind) && payload.size() <= short_payload);
        ucs::copy_short(add_entry(kind, ucs::bytes_of(header), payload.size(), 1, false),
                        payload.data(), payload.size());
    }

    void append_loan(uct::Kind kind, ucs::Bytes header, const uct::Slice& payload,
                     const void* lender) noexcept;

    bool has_loans() const noexcept { return !loans_.empty(); }
    bool has_loan_from(const void* lender) const noexcept;

    /// Copies what that lender has lent.
    void end_loans(const void* lender) noexcept;

    Front front() const noexcept;

    /// Drops that much of the first payload, and with the last of it the message.
    void drop_front(std::size_t size) noexcept;
    void drop_until(std::uint64_t position) noexcept;
    void keep_only(uct::Recovery::Tail tail) noexcept;

    /// The same, but it keeps more where that saves going through the messages.
    void drop_blocks(uct::Recovery::Tail tail) noexcept;

    /// Drops everything, and frees the memory.
    void clear() noexcept;

    /// Moves another log's messages ahead of these. Afterwards only `drop_front` may drop any.
    void prepend(MessageLog& older) noexcept;

private:
    /// The header follows, and the payload unless it is a loan. Each is padded to a word.
    struct alignas(8) Entry {
        std::uint32_t size;
        std::uint32_t dropped;
        uct::Kind kind;
        std::uint8_t header_size;
        bool is_loan;
    };

    /// Counts of all that was appended before some point.
    struct Mark {
        std::uint64_t messages = 0;
        std::uint64_t bytes = 0; ///< of headers and payloads
        std::uint64_t position = 0;
    };

    struct Block {
        std::unique_ptr<std::byte[]> bytes;
        std::size_t capacity = 0;
        std::byte* first = nullptr;
        std::byte* end = nullptr; ///< of its entries; null while `next_` points into it
        Mark start{};
    };

    struct Copy {
        std::unique_ptr<std::byte[]> bytes;
        std::size_t capacity = 0;
    };

    struct Loan {
        uct::Slice rest;
        const void* lender;
        Copy copy; ///< If it has bytes, `rest` is in them.
    };

    static constexpr std::size_t padded(std::size_t size) noexcept {
        return ucs::align_up(size, alignof(Entry));
    }

    /// Gives the place for the payload.
    [[gnu::always_inline]] std::byte* add_entry(uct::Kind kind, ucs::Bytes header, std::size_t size,
                                                std::uint64_t weight, bool is_loan) noexcept {
        std::byte* const place = next_;
        next_ += size_for(header.size(), is_loan ? 0 : size);
        assert(next_ <= limit_);
        ++end_.messages;
        end_.bytes += header.size() + size;
        end_.position += weight;
        new (place) Entry{static_cast<std::uint32_t>(size), 0, kind,
                          static_cast<std::uint8_t>(header.size()), is_loan};
        ucs::copy_short(place + sizeof(Entry), header.data(), header.size());
        return place + size_for(header.size(), 0);
    }

    Entry& first_entry() const noexcept {
        return *std::launder(reinterpret_cast<Entry*>(blocks_.front().first));
    }
    void pop_front() noexcept;
    void pop_block() noexcept;
    void close_last_block() noexcept;
    Copy make_copy(std::size_t size) noexcept;
    void recycle(Copy copy) noexcept;

    std::byte* next_ = nullptr;
    std::byte* limit_ = nullptr;
    Mark end_;
    Mark begin_;
    std::list<Block> blocks_; ///< Only the last can be empty.
    std::list<Block> spare_;  ///< one at most
    std::list<Loan> loans_;   ///< in the order of their entries

    /// The largest of the copies that have been dropped. New memory would cost a fault for each
    /// page.
    std::array<Copy, 2> spare_copies_;
};

} // namespace weft::ucp
