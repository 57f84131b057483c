#pragma once

#include "ucs/copy.hpp"
#include "uct/channel.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

namespace weft::local {

/// One message in one cache line. A payload that doesn't fit behind the header lies in the ring's
/// data area instead, so a cell never holds anything that could be mistaken for a stamp.
struct alignas(ucs::cache_line) Cell {
    static constexpr std::uint8_t header_size_mask = 0x3f;
    static constexpr std::uint8_t outside = 0x40; ///< the payload is in the data area
    static constexpr std::uint8_t wrapped = 0x80; ///< ... at its start, as the end was too short

    /// Makes the cell at this position readable, with one store.
    void publish(std::uint32_t position, uct::Kind kind, std::uint64_t layout,
                 std::uint64_t payload_size) noexcept {
        label.store((position + 1) | std::uint64_t{kind} << 32 | layout << 40 | payload_size << 48,
                    std::memory_order_release);
    }

    /// From the low end: the position plus one (32 bits), the kind (8), the header's size with the
    /// flags above (8), and the payload's size (16).
    std::atomic<std::uint64_t> label;
    std::byte bytes[uct::max_header];
};
static_assert(sizeof(Cell) == ucs::cache_line);

constexpr std::size_t max_ring_payload = 32 * ucs::KiB;

/// Cells and data bytes since the ring was made. Both wrap around.
///
/// It is one word, and so is always stored and loaded whole. A load that spans two recent stores
/// waits for every earlier store, and here one of those is usually to the other core's cache.
class Position {
public:
    Position() = default;
    Position(std::uint32_t cell, std::uint32_t data) noexcept
        : word_(std::uint64_t{cell} << 32 | data) {}

    std::uint32_t cell() const noexcept { return static_cast<std::uint32_t>(word_ >> 32); }
    std::uint32_t data() const noexcept { return static_cast<std::uint32_t>(word_); }

    /// Behind one more cell that uses no data.
    Position after_cell() const noexcept {
        Position next = *this;
        next.word_ += std::uint64_t{1} << 32;
        return next;
    }

private:
    std::uint64_t word_ = 0;
};
static_assert(std::atomic<Position>::is_always_lock_free);

/// Where a ring is in this process. Zeroed memory is an empty ring.
struct RingView {
    std::atomic<Position>* consumed = nullptr; ///< the reader's position: the writers' credit
    Cell* cells = nullptr;
    std::byte* data = nullptr;
    std::uint32_t cell_count = 0; ///< a power of two
    std::uint32_t data_size = 0;  ///< a power of two, at least twice `max_ring_payload`

    Cell& cell_at(std::uint32_t position) const noexcept {
        return cells[position & (cell_count - 1)];
    }

    std::uint32_t data_offset(std::uint32_t position) const noexcept {
        return position & (data_size - 1);
    }

    /// Whether a writer may fill the ring up to `end` while the reader is at `read`.
    bool has_room(Position end, Position read) const noexcept {
        return static_cast<std::int32_t>(end.cell() - read.cell() - cell_count) <= 0 &&
               static_cast<std::int32_t>(end.data() - read.data() - data_size) <= 0;
    }
};

inline std::uint32_t whole_lines(std::size_t size) noexcept {
    return static_cast<std::uint32_t>(ucs::align_up(size, ucs::cache_line));
}

/// The place of one message in a ring, from reservation to publication.
class Draft {
public:
    Draft() = default;

    Draft(const RingView& ring, Position at, std::size_t header_size,
          std::size_t payload_size) noexcept
        : start_(at) {
        if (header_size + payload_size <= uct::max_header)
            return;
        flags_ = Cell::outside;
        if (ring.data_offset(at.data()) + payload_size > ring.data_size) {
            flags_ |= Cell::wrapped;
            start_ = {at.cell(), ucs::align_up(at.data(), ring.data_size)};
        }
    }

    Position end(std::size_t payload_size) const noexcept {
        return {start_.cell() + 1, start_.data() + (flags_ != 0 ? whole_lines(payload_size) : 0)};
    }

    uct::Reservation room(const RingView& ring, std::size_t header_size) const noexcept {
        std::byte* header = ring.cell_at(start_.cell()).bytes;
        return {header,
                flags_ != 0 ? ring.data + ring.data_offset(start_.data()) : header + header_size};
    }

    void publish(const RingView& ring, uct::Kind kind, std::size_t header_size,
                 std::size_t payload_size) const noexcept {
        ring.cell_at(start_.cell())
            .publish(start_.cell(), kind, header_size | flags_, payload_size);
    }

private:
    Position start_;
    std::uint64_t flags_ = 0;
};

/// The only writer of a ring. It reads the reader's cache line only when its credit runs out.
class RingWriter {
public:
    RingWriter() = default;

    /// Takes over a ring whose reader has consumed everything.
    explicit RingWriter(const RingView& ring) noexcept
        : ring_(ring), next_(ring.consumed->load(std::memory_order_acquire)), read_(next_) {}

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept {
        const Draft draft(ring_, next_, header_size, payload_size);
        if (!ring_.has_room(draft.end(payload_size), read_)) [[unlikely]] {
            read_ = ring_.consumed->load(std::memory_order_acquire);
            if (!ring_.has_room(draft.end(payload_size), read_))
                return {};
        }
        draft_ = draft;
        return draft.room(ring_, header_size);
    }

    void commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
        const Position end = draft_.end(payload_size);
        draft_.publish(ring_, kind, header_size, payload_size);
        next_ = end;
    }

    /// Sends a message that fits one cell, if there is known to be room. Otherwise false.
    [[gnu::always_inline]] bool send_in_cell(uct::Kind kind, std::uint64_t header,
                                             ucs::Bytes payload) noexcept {
        const Position at = next_;
        if (payload.size() > uct::max_header - sizeof header ||
            at.cell() - read_.cell() >= ring_.cell_count) [[unlikely]]
            return false;
        next_ = at.after_cell();
        Cell& cell = ring_.cell_at(at.cell());
        std::memcpy(cell.bytes, &header, sizeof header);
        ucs::copy_short(cell.bytes + sizeof header, payload.data(), payload.size());
        cell.publish(at.cell(), kind, sizeof header, payload.size());
        return true;
    }

    /// Starts taking the next cell from its reader, for a message that is expected at once.
    void prepare_cell() const noexcept {
        ucs::prefetch_for_write(ring_.cell_at(next_.cell()).bytes);
    }

    /// For a writer that is idle: starts taking back a few of the lines that its next payloads will
    /// go to, which the reader's cache still shares. It expects as many bytes as the last burst
    /// had, and returns false once it has that many.
    bool prepare() noexcept {
        constexpr std::uint32_t most_bytes = 32 * ucs::KiB;
        constexpr int lines_per_call = 8;
        const std::uint32_t next = next_.data();
        if (next != burst_start_) {
            prepare_to_ = next + std::min({next - burst_start_, most_bytes, ring_.data_size / 4});
            burst_start_ = next;
            if (static_cast<std::int32_t>(prepared_ - next) < 0)
                prepared_ = next;
        }
        for (int i = 0; i < lines_per_call; ++i, prepared_ += ucs::cache_line) {
            if (static_cast<std::int32_t>(prepare_to_ - prepared_) <= 0)
                return false;
            ucs::prefetch_for_write(ring_.data + ring_.data_offset(prepared_));
        }
        return true;
    }

    Position position() const noexcept { return next_; }

private:
    RingView ring_;
    Position next_;
    Position read_;
    std::uint32_t burst_start_ = next_.data();
    std::uint32_t prepared_ = next_.data();
    std::uint32_t prepare_to_ = next_.data();
    Draft draft_;
};

/// The only reader of a ring. It trusts no size that it finds there.
class RingReader {
public:
    RingReader() = default;

    explicit RingReader(const RingView& ring) noexcept
        : ring_(ring), next_(ring.consumed->load(std::memory_order_relaxed)) {}

    bool ready() const noexcept {
        const std::uint32_t cell = next_.cell();
        return static_cast<std::uint32_t>(
                   ring_.cell_at(cell).label.load(std::memory_order_acquire)) == cell + 1;
    }

    /// The message that is ready, and in `end` the position behind it. Sizes that point outside
    /// the ring give a message with neither header nor payload.
    uct::Message peek(Position& end) const noexcept {
        const Cell& cell = ring_.cell_at(next_.cell());
        const std::uint64_t label = cell.label.load(std::memory_order_relaxed);
        const auto kind = static_cast<uct::Kind>(label >> 32);
        const std::size_t layout = label >> 40 & 0xff;
        const std::size_t size = label >> 48;
        end = next_.after_cell();
        // With a flag set, the sum is too large as well.
        if (layout + size <= uct::max_header) [[likely]]
            return {kind, {cell.bytes, layout}, {cell.bytes + layout, size}};

        const std::size_t header_size = layout & Cell::header_size_mask;
        const std::uint32_t start =
            (layout & Cell::wrapped) != 0 ? ucs::align_up(end.data(), ring_.data_size) : end.data();
        if ((layout & Cell::outside) == 0 || header_size > uct::max_header ||
            ring_.data_offset(start) + size > ring_.data_size) [[unlikely]]
            return {kind, {}, {}};
        end = {end.cell(), start + whole_lines(size)};
        return {kind, {cell.bytes, header_size}, {ring_.data + ring_.data_offset(start), size}};
    }

    /// Gives everything before `end` back to the writers. They rarely look, so the line stays in
    /// this core's cache and the store is cheap.
    void consume(Position end) noexcept {
        next_ = end;
        ring_.consumed->store(end, std::memory_order_release);
    }

    /// Delivers up to `limit` messages from the ring's one writer, and returns how many.
    template <class Deliver>
    unsigned drain(unsigned limit, Deliver&& deliver) noexcept {
        unsigned count = 0;
        for (Position end; count < limit && ready() && deliver(peek(end)); ++count)
            consume(end);
        return count;
    }

    Position position() const noexcept { return next_; }

private:
    RingView ring_;
    Position next_;
};

} // namespace weft::local
