#pragma once

#include "transports/local/ring.hpp"
#include "ucs/sysv.hpp"

#include <array>
#include <optional>
#include <vector>

namespace weft::shm {

/// A ring that any number of peers write to, without a lock.
///
/// Each cell has a claim word. One compare-and-swap on it takes the cell and records who took it
/// and how much of the data area goes with it. Whoever finds a claim that the tail has not passed
/// moves the tail on.
///
/// The reader can overtake a claim that is not published yet. That claim's cell and data stay
/// pinned, and later laps go around them, until its writer publishes or is found dead. So a writer
/// may be stopped or killed at any instruction, and holds up nothing but its own message.
struct SharedQueueView {
    static constexpr std::uint32_t cell_count = 1024;
    static constexpr std::uint32_t data_size = 256 * ucs::KiB;
    static constexpr std::uint32_t line_count = data_size / ucs::cache_line;

    /// The kind of a cell that only takes up room, and is never delivered.
    static constexpr uct::Kind padding = 0xff;

    /// The lines of the data area that overtaken writers may still write to. Only the reader stores
    /// here, and it pins a line before its position passes that line.
    struct Pins {
        bool has(std::uint32_t line) const noexcept {
            return (bits[line / 64].load(std::memory_order_acquire) >> line % 64 & 1) != 0;
        }

        std::atomic<bool> any;
        std::array<std::atomic<std::uint64_t>, line_count / 64> bits;
    };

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
    static_assert(3 * local::max_ring_payload / ucs::cache_line < 1U << 11);

    static std::uint32_t lap_of(std::uint32_t cell) noexcept { return cell / cell_count; }

    std::atomic<Claim>& claim_at(local::Position position) const noexcept {
        return claims[position.cell() % cell_count];
    }

    local::RingView ring;
    std::atomic<local::Position>* tail = nullptr;
    std::atomic<Claim>* claims = nullptr;
    Pins* pins = nullptr;
};

class SharedQueueWriter {
public:
    SharedQueueWriter() = default;
    SharedQueueWriter(const SharedQueueView& queue, ucs::SysvId writer) noexcept
        : queue_(queue), writer_(writer) {}

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept;

    void commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
        draft_.publish(queue_.ring, kind, header_size, payload_size);
    }

private:
    bool has_room(local::Position end) const noexcept;
    bool claim(local::Position at, local::Position end) noexcept;
    std::optional<local::Position> end_of_pins(local::Position start,
                                               local::Position end) const noexcept;

    SharedQueueView queue_;
    ucs::SysvId writer_{};
    local::Draft draft_;
};

class SharedQueueReader {
public:
    explicit SharedQueueReader(const SharedQueueView& queue) noexcept
        : reader_(queue.ring), queue_(queue) {}

    /// A quicker `ready`, which may say yes wrongly.
    bool may_be_ready() const noexcept { return reader_.ready() || !overtaken_.empty(); }

    /// Whether `drain` has something to do.
    bool ready() const noexcept {
        return reader_.ready() || (!overtaken_.empty() && (head_is_pinned() || has_late_message()));
    }

    /// Delivers up to `limit` messages, each with its writer, and returns how many cells it took.
    template <class Deliver>
    unsigned drain(unsigned limit, Deliver&& deliver) noexcept {
        const auto take = [&](SharedQueueView::Claim claim, const local::RingReader& reader) {
            local::Position unused;
            const uct::Message message = reader.peek(unused);
            return message.kind == SharedQueueView::padding || deliver(writer_of(claim), message);
        };
        unsigned count = 0;
        for (; count < limit; ++count) {
            // The head is looked at first: its writer's earlier message is then sure to be seen.
            const bool head_ready = reader_.ready();
            if (const Overtaken* late = overtaken_.empty() ? nullptr : find_late_message())
                [[unlikely]] {
                if (!take(late->claim, late->reader))
                    break;
                release(*late);
            } else if (head_ready) {
                const SharedQueueView::Claim claim = head_claim();
                if (!take(claim, reader_))
                    break;
                reader_.consume(claim.end(reader_.position()));
            } else if (overtaken_.empty() || !skip_pinned_head()) {
                break;
            }
        }
        return count;
    }

    /// Moves on past the cells at the head that are claimed and not yet published.
    void overtake() noexcept;

    /// Frees what overtaken writers held when they died.
    void release_dead_writers() noexcept;

    /// A mark behind every message published so far.
    std::uint32_t mark() const noexcept {
        return queue_.tail->load(std::memory_order_acquire).cell();
    }

    bool has_passed(std::uint32_t mark) const noexcept {
        return !ucs::is_after(mark, reader_.position().cell()) && !has_late_message();
    }

private:
    /// A claim that was not published when the reader passed it.
    struct Overtaken {
        local::RingReader reader; ///< stands at the claim's cell
        SharedQueueView::Claim claim;
        std::uint32_t next_visit; ///< the position of that cell in the next lap, which is claimed
    };

    static ucs::SysvId writer_of(SharedQueueView::Claim claim) noexcept {
        return ucs::SysvId{static_cast<std::int32_t>(claim.writer)};
    }

    SharedQueueView::Claim head_claim() const noexcept {
        return queue_.claim_at(reader_.position()).load(std::memory_order_acquire);
    }

    const Overtaken* find_late_message() const noexcept;
    bool has_late_message() const noexcept { return find_late_message() != nullptr; }
    bool head_is_pinned() const noexcept;
    bool skip_pinned_head() noexcept;
    void pass_head(Overtaken& pinned) noexcept;
    void release(const Overtaken& pinned) noexcept;
    void publish_pins() const noexcept;

    local::RingReader reader_;
    std::vector<Overtaken> overtaken_; ///< oldest first
    SharedQueueView queue_;
};

} // namespace weft::shm
