#pragma once

#include "ucs/bytes.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace weft::local {

using StateWord = std::atomic<std::uint64_t>;

/// A range of a transfer's bytes.
struct Extent {
    std::size_t start = 0;
    std::size_t end = 0;

    std::size_t size() const noexcept { return end - start; }
    bool empty() const noexcept { return start >= end; }
};

/// Either side's handle on the word that they share for one single-copy transfer. A copy by
/// another process can't be recalled, so the word settles who may touch what:
///
/// - The word's owner changes the ticket before it reuses its buffer. A reader that finds the
///   ticket unchanged after a copy therefore has the right bytes.
/// - One side leads, and the other may assist. The first half of the bytes is the leader's. The
///   second half is claimed in extents, by either.
/// - The assistant holds `assisting` from its claim until its copy has returned, all within one
///   call. The leader gives up its buffer only when nothing is left to claim and that is clear.
class CopyState {
    static constexpr std::size_t unit = 4 * ucs::KiB;
    static constexpr std::uint64_t next_mask = (1U << 29) - 1; // first unclaimed unit
    static constexpr std::uint64_t assisting = 1U << 29;
    static constexpr std::uint64_t closed = 1U << 30;
    static constexpr std::uint64_t assistance_failed = 1U << 31;

public:
    static constexpr std::size_t max_length = std::size_t{1} << 40;

    /// What the word said at one moment.
    struct Snapshot {
        bool withdrawn;
        bool claimable;
        bool being_assisted;
        bool has_hole; ///< the assistant claimed bytes and failed to copy them
    };

    CopyState() = default;
    CopyState(StateWord& word, std::uint32_t ticket, std::size_t length) noexcept
        : word_(&word), ticket_(ticket), length_(length) {}

    static std::size_t midpoint(std::size_t length) noexcept { return length / 2 / unit * unit; }

    /// Starts a transfer on a free word, and returns its ticket.
    static std::uint32_t open(StateWord& word, std::size_t length) noexcept {
        const std::uint32_t ticket = ticket_of(word.load(std::memory_order_relaxed)) + 1;
        word.store(std::uint64_t{ticket} << 32 | midpoint(length) / unit,
                   std::memory_order_release);
        return ticket;
    }

    static void withdraw(StateWord& word, std::uint32_t ticket) noexcept {
        word.store(std::uint64_t{ticket + 1U} << 32 | closed, std::memory_order_relaxed);
        // Orders the caller's later stores to the source behind the new ticket.
        std::atomic_thread_fence(std::memory_order_release);
    }

    /// A transfer without a word is never withdrawn or assisted.
    Snapshot look() const noexcept {
        if (word_ == nullptr)
            return {};
        // Orders the loads of a copy that has just returned before the load of the ticket.
        std::atomic_thread_fence(std::memory_order_acquire);
        const std::uint64_t state = word_->load(std::memory_order_acquire);
        if (ticket_of(state) != ticket_)
            return {true, false, false, false};
        return {false, claimable(state), (state & assisting) != 0,
                (state & assistance_failed) != 0};
    }

    /// Both claim about `limit` bytes, or none if none are left.
    Extent claim_to_lead(std::size_t limit) noexcept { return claim(limit, 0); }
    Extent claim_to_assist(std::size_t limit) noexcept { return claim(limit, assisting); }

    void end_assistance(bool succeeded) noexcept {
        if (!succeeded)
            word_->fetch_or(assistance_failed | closed, std::memory_order_relaxed);
        word_->fetch_and(~assisting, std::memory_order_release);
    }

    /// The leader allows no more claims.
    void close() noexcept {
        std::uint64_t state = word_->load(std::memory_order_relaxed);
        while (ticket_of(state) == ticket_ &&
               !word_->compare_exchange_weak(state, state | closed, std::memory_order_acq_rel)) {
        }
    }

private:
    static std::uint32_t ticket_of(std::uint64_t state) noexcept {
        return static_cast<std::uint32_t>(state >> 32);
    }

    bool claimable(std::uint64_t state) const noexcept {
        return ticket_of(state) == ticket_ && (state & closed) == 0 &&
               (state & next_mask) * unit < length_;
    }

    Extent claim(std::size_t limit, std::uint64_t flag) noexcept {
        std::uint64_t state = word_->load(std::memory_order_relaxed);
        while (claimable(state) && (state & flag) == 0) {
            const std::size_t start = (state & next_mask) * unit;
            const std::size_t size = ucs::align_up(std::min(limit, length_ - start), unit);
            if (word_->compare_exchange_weak(state, (state + size / unit) | flag,
                                             std::memory_order_acq_rel))
                return {start, std::min(start + size, length_)};
        }
        return {};
    }

    StateWord* word_ = nullptr;
    std::uint32_t ticket_ = 0;
    std::size_t length_ = 0;
};

/// Hands out the state words of one port, recently used ones first so that few pages are touched.
class StateTable {
public:
    explicit StateTable(std::span<StateWord> words) noexcept : words_(words) {}

    std::optional<std::uint32_t> take() noexcept {
        if (first_free_ == words_.size())
            return std::nullopt;
        try {
            if (first_free_ == next_free_.size())
                next_free_.push_back(first_free_ + 1);
        } catch (const std::bad_alloc&) {
            return std::nullopt;
        }
        return std::exchange(first_free_, next_free_[first_free_]);
    }

    void give_back(std::uint32_t index) noexcept {
        next_free_[index] = std::exchange(first_free_, index);
    }

    StateWord& operator[](std::uint32_t index) const noexcept { return words_[index]; }

private:
    std::span<StateWord> words_;
    std::vector<std::uint32_t> next_free_;
    std::uint32_t first_free_ = 0;
};

} // namespace weft::local
