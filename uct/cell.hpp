#pragma once

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"
#include "uct/attributes.hpp"

#include <atomic>

namespace weft::uct {

/// What a message is, to the layer above. Values from `first_transport_kind` up are the
/// transport's own, and are never delivered.
using Kind = std::uint8_t;
constexpr Kind first_transport_kind = 0x40;

/// One message in one cache line. A payload that doesn't fit behind the header runs on over the
/// next cell, or lies in the ring's data area.
struct alignas(ucs::cache_line) Cell {
    static constexpr std::uint8_t header_size_mask = 0x3f;
    static constexpr std::uint8_t outside = 0x40; ///< the payload is in the data area
    static constexpr std::uint8_t wrapped = 0x80; ///< ... at its start, as the end was too short
    static constexpr std::uint8_t doubled = 0x80; ///< without `outside`: it takes the next cell too

    /// Makes the cell at this position readable, with one store.
    void publish(std::uint32_t position, Kind kind, std::uint64_t layout,
                 std::uint64_t payload_size) noexcept {
        label.store((position + 1) | std::uint64_t{kind} << 32 | layout << 40 | payload_size << 48,
                    std::memory_order_release);
    }

    /// Replaces the kind of a published message.
    void relabel(Kind kind) noexcept {
        const std::uint64_t rest = label.load(std::memory_order_relaxed) & ~(0xffULL << 32);
        label.store(rest | std::uint64_t{kind} << 32, std::memory_order_release);
    }

    /// From the low end: the position plus one (32 bits), the kind (8), the header's size with the
    /// flags above (8), and the payload's size (16).
    std::atomic<std::uint64_t> label;
    std::byte bytes[max_header];
};
static_assert(sizeof(Cell) == ucs::cache_line);

/// Of header and payload together, in two cells.
constexpr std::size_t max_doubled = max_header + sizeof(Cell);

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

/// The part of a ring's one writer that sends a message of one cell. The layer above uses it with
/// no call: a core can wait for only so many stores, and a call's would take the place of cells'.
class CellWriter {
public:
    /// False if the message doesn't fit a cell, or none is known to be free.
    [[gnu::always_inline]] bool send_in_cell(Kind kind, std::uint64_t header,
                                             ucs::Bytes payload) noexcept {
        const Position at = next_;
        if (payload.size() > max_header - sizeof header || at.cell() - read_.cell() > mask_)
            [[unlikely]]
            return false;
        next_ = at.after_cell();
        Cell& cell = cells_[at.cell() & mask_];
        std::memcpy(cell.bytes, &header, sizeof header);
        ucs::copy_short(cell.bytes + sizeof header, payload.data(), payload.size());
        cell.publish(at.cell(), kind, sizeof header, payload.size());
        return true;
    }

protected:
    CellWriter() = default;

    /// `count` is a power of two, and the reader has consumed everything before `at`.
    CellWriter(Cell* cells, std::uint32_t count, Position at) noexcept
        : next_(at), read_(at), cells_(cells), mask_(count - 1) {}

    Position next_;
    Position read_; ///< where the reader was last seen

private:
    Cell* cells_ = nullptr;
    std::uint32_t mask_ = 0;
};

} // namespace weft::uct
