#pragma once

#include "transports/local/ring.hpp"
#include "transports/shm/sysv.hpp"

#include <optional>

namespace weft::shm {

/// A ring that any number of peers write to, without a lock.
///
/// Each cell has a claim word. One compare-and-swap on it takes the cell and records who took it
/// and how much of the data area goes with it. Whoever finds a claim that the tail has not passed
/// moves the tail on, and the reader can skip a claim whose writer is dead. So a writer may be
/// killed at any instruction and cost the others nothing but its own message.
struct SharedQueueView {
    static constexpr std::uint32_t cell_count = 1024;

    /// Set once per lap of the ring.
    struct Claim {
        std::uint64_t lap_after : 22; ///< the lap in which the cell is free again
        std::uint64_t lines : 11;     ///< of the data area, with any that were skipped
        std::uint64_t writer : 31;    ///< the writer's life token

        local::Position end(local::Position at) const noexcept {
            return {at.cell() + 1, at.data() + static_cast<std::uint32_t>(lines * ucs::cache_line)};
        }
    };
    static_assert(std::atomic<Claim>::is_always_lock_free);
    static_assert(2 * local::max_ring_payload / ucs::cache_line < 1U << 11);

    static std::uint32_t lap_of(std::uint32_t cell) noexcept { return cell / cell_count; }

    std::atomic<Claim>& claim_at(local::Position position) const noexcept {
        return claims[position.cell() % cell_count];
    }

    local::RingView ring;
    std::atomic<local::Position>* tail = nullptr;
    std::atomic<Claim>* claims = nullptr;
};

class SharedQueueWriter {
public:
    SharedQueueWriter() = default;
    SharedQueueWriter(const SharedQueueView& queue, SysvId writer) noexcept
        : queue_(queue), writer_(writer) {}

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept {
        // Losing this many races in a row counts as busy, which bounds the time in here.
        constexpr int attempts = 64;
        for (int i = 0; i < attempts; ++i) {
            local::Position at = queue_.tail->load(std::memory_order_acquire);
            draft_ = local::Draft(queue_.ring, at, header_size, payload_size);
            const local::Position end = draft_.end(payload_size);
            if (!queue_.ring.has_room(end, queue_.ring.consumed->load(std::memory_order_acquire)))
                return {};

            const SharedQueueView::Claim mine{
                SharedQueueView::lap_of(at.cell() + SharedQueueView::cell_count),
                (end.data() - at.data()) / ucs::cache_line, static_cast<std::uint32_t>(writer_)};
            SharedQueueView::Claim seen = queue_.claim_at(at).load(std::memory_order_acquire);
            if (seen.lap_after == SharedQueueView::lap_of(at.cell()) &&
                queue_.claim_at(at).compare_exchange_strong(seen, mine)) {
                queue_.tail->compare_exchange_strong(at, end);
                return draft_.room(queue_.ring, header_size);
            }
            if (seen.lap_after == mine.lap_after)
                queue_.tail->compare_exchange_strong(at, seen.end(at));
        }
        return {};
    }

    void commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
        draft_.publish(queue_.ring, kind, header_size, payload_size);
    }

private:
    SharedQueueView queue_;
    SysvId writer_{};
    local::Draft draft_;
};

class SharedQueueReader {
public:
    explicit SharedQueueReader(const SharedQueueView& queue) noexcept
        : reader_(queue.ring), queue_(queue) {}

    bool ready() const noexcept { return reader_.ready(); }

    /// Delivers up to `limit` messages, each with its writer, and returns how many.
    template <class Deliver>
    unsigned drain(unsigned limit, Deliver&& deliver) noexcept {
        unsigned count = 0;
        for (local::Position unused; count < limit && ready(); ++count) {
            const SharedQueueView::Claim claim = head_claim();
            if (!deliver(writer_of(claim), reader_.peek(unused)))
                break;
            reader_.consume(claim.end(reader_.position()));
        }
        return count;
    }

    /// The writer that has claimed the next cell and not yet published it, if any.
    std::optional<SysvId> awaited_writer() const noexcept {
        const SharedQueueView::Claim claim = head_claim();
        const std::uint32_t next_lap = reader_.position().cell() + SharedQueueView::cell_count;
        if (claim.lap_after != SharedQueueView::lap_of(next_lap) || ready())
            return std::nullopt;
        return writer_of(claim);
    }

    /// Gives up on the awaited cell. Its writer must be dead.
    void skip() noexcept {
        if (!ready())
            reader_.consume(head_claim().end(reader_.position()));
    }

    /// A mark behind every message published so far.
    std::uint32_t mark() const noexcept {
        return queue_.tail->load(std::memory_order_acquire).cell();
    }

    bool has_passed(std::uint32_t mark) const noexcept {
        return !ucs::is_after(mark, reader_.position().cell());
    }

private:
    static SysvId writer_of(SharedQueueView::Claim claim) noexcept {
        return SysvId{static_cast<std::int32_t>(claim.writer)};
    }

    SharedQueueView::Claim head_claim() const noexcept {
        return queue_.claim_at(reader_.position()).load(std::memory_order_relaxed);
    }

    local::RingReader reader_;
    SharedQueueView queue_;
};

} // namespace weft::shm
