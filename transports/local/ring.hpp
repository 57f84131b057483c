#pragma once

#include "ucs/copy.hpp"
#include "uct/channel.hpp"

#include <atomic>
#include <bit>

namespace weft::local {

/// One message in one cache line. A payload that doesn't fit behind the header lies in the ring's
/// data area instead, so a cell never holds anything that could be mistaken for a stamp.
struct alignas(ucs::cache_line) Cell {
    static constexpr std::uint8_t header_size_mask = 0x3f;
    static constexpr std::uint8_t outside = 0x40; ///< the payload is in the data area
    static constexpr std::uint8_t wrapped = 0x80; ///< ... at its start, as the end was too short

    struct Info {
        uct::Kind kind;
        std::uint8_t layout; ///< the header's size and the flags above
        std::uint16_t payload_size;
    };

    std::atomic<std::uint32_t> stamp; ///< the cell's position plus one; written last
    Info info;
    std::byte bytes[uct::max_header];
};
static_assert(sizeof(Cell) == ucs::cache_line);

constexpr std::size_t max_ring_payload = 32 * ucs::KiB;

/// Cells and data bytes since the ring was made. Both wrap around.
struct alignas(8) Position {
    std::uint32_t cell = 0;
    std::uint32_t data = 0;
};
static_assert(std::atomic<Position>::is_always_lock_free);

/// Where a ring is in this process. Zeroed memory is an empty ring.
struct RingView {
    std::atomic<Position>* consumed = nullptr; ///< the reader's position: the writers' credit
    Cell* cells = nullptr;
    std::byte* data = nullptr;
    std::uint32_t cell_count = 0; ///< a power of two
    std::uint32_t data_size = 0;  ///< a power of two, at least twice `max_ring_payload`

    Cell& cell_at(Position position) const noexcept {
        return cells[position.cell & (cell_count - 1)];
    }

    std::uint32_t data_offset(std::uint32_t position) const noexcept {
        return position & (data_size - 1);
    }

    /// Whether a writer may fill the ring up to `end` while the reader is at `read`.
    bool has_room(Position end, Position read) const noexcept {
        return static_cast<std::int32_t>(end.cell - read.cell - cell_count) <= 0 &&
               static_cast<std::int32_t>(end.data - read.data - data_size) <= 0;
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
        : at_(at), data_start_(at.data) {
        if (header_size + payload_size <= uct::max_header)
            return;
        flags_ = Cell::outside;
        if (ring.data_offset(at.data) + payload_size > ring.data_size) {
            flags_ |= Cell::wrapped;
            data_start_ = ucs::align_up(at.data, ring.data_size);
        }
    }

    Position end(std::size_t payload_size) const noexcept {
        return {at_.cell + 1, data_start_ + (flags_ != 0 ? whole_lines(payload_size) : 0)};
    }

    uct::Reservation room(const RingView& ring, std::size_t header_size) const noexcept {
        std::byte* header = ring.cell_at(at_).bytes;
        return {header,
                flags_ != 0 ? ring.data + ring.data_offset(data_start_) : header + header_size};
    }

    void publish(const RingView& ring, uct::Kind kind, std::size_t header_size,
                 std::size_t payload_size) const noexcept {
        Cell& cell = ring.cell_at(at_);
        cell.info = {kind, static_cast<std::uint8_t>(header_size | flags_),
                     static_cast<std::uint16_t>(payload_size)};
        cell.stamp.store(at_.cell + 1, std::memory_order_release);
    }

private:
    Position at_;
    std::uint32_t data_start_ = 0;
    std::uint8_t flags_ = 0;
};

/// The only writer of a ring. It reads the reader's cache line only when its credit runs out.
class RingWriter {
public:
    RingWriter() = default;

    /// Takes over a ring whose reader has consumed everything.
    explicit RingWriter(const RingView& ring) noexcept
        : ring_(ring), next_(ring.consumed->load(std::memory_order_acquire)), read_(next_) {}

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept {
        draft_ = Draft(ring_, next_, header_size, payload_size);
        if (!ring_.has_room(draft_.end(payload_size), read_)) [[unlikely]] {
            read_ = ring_.consumed->load(std::memory_order_acquire);
            if (!ring_.has_room(draft_.end(payload_size), read_))
                return {};
        }
        return draft_.room(ring_, header_size);
    }

    void commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
        draft_.publish(ring_, kind, header_size, payload_size);
        next_ = draft_.end(payload_size);
    }

    Position position() const noexcept { return next_; }

private:
    RingView ring_;
    Position next_;
    Position read_;
    Draft draft_;
};

/// The only reader of a ring. It trusts no size that it finds there.
class RingReader {
public:
    RingReader() = default;

    explicit RingReader(const RingView& ring) noexcept
        : ring_(ring), next_(ring.consumed->load(std::memory_order_relaxed)) {}

    bool ready() const noexcept {
        return ring_.cell_at(next_).stamp.load(std::memory_order_acquire) == next_.cell + 1;
    }

    /// The message that is ready, and in `end` the position behind it. Sizes that point outside
    /// the ring give a message with neither header nor payload.
    uct::Message peek(Position& end) const noexcept {
        const Cell& cell = ring_.cell_at(next_);
        const Cell::Info info = cell.info;
        const std::size_t header_size = info.layout & Cell::header_size_mask;
        const ucs::Bytes header(cell.bytes, header_size);
        end = {next_.cell + 1, next_.data};
        if ((info.layout & Cell::outside) == 0) {
            if (header_size + info.payload_size > uct::max_header) [[unlikely]]
                return {info.kind, {}, {}};
            return {info.kind, header, {cell.bytes + header_size, info.payload_size}};
        }
        if ((info.layout & Cell::wrapped) != 0)
            end.data = ucs::align_up(end.data, ring_.data_size);
        const std::uint32_t offset = ring_.data_offset(end.data);
        if (header_size > uct::max_header || offset + info.payload_size > ring_.data_size)
            [[unlikely]]
            return {info.kind, {}, {}};
        end.data += whole_lines(info.payload_size);
        return {info.kind, header, {ring_.data + offset, info.payload_size}};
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
