#pragma once

#include "ucs/copy.hpp"
#include "ucs/serial.hpp"
#include "uct/channel.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

namespace weft::local {

using uct::Cell;
using uct::Position;

constexpr std::size_t max_ring_payload = 32 * ucs::KiB;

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

    bool is_last(std::uint32_t position) const noexcept {
        return ((position + 1) & (cell_count - 1)) == 0;
    }

    /// A cell's bytes, with all of the next cell behind them.
    std::byte* doubled_bytes(std::uint32_t position) const noexcept {
        return reinterpret_cast<std::byte*>(&cell_at(position)) + sizeof(Cell::label);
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
class RingWriter : public uct::CellWriter {
public:
    RingWriter() = default;

    /// Takes over a ring whose reader has consumed everything.
    explicit RingWriter(const RingView& ring) noexcept
        : CellWriter(ring.cells, ring.cell_count, start_of(ring)), ring_(ring) {}

    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept {
        const Draft draft(ring_, next_, header_size, payload_size);
        if (!is_free(draft.end(payload_size))) [[unlikely]]
            return {};
        draft_ = draft;
        return draft.room(ring_, header_size);
    }

    void commit(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept {
        const Position end = draft_.end(payload_size);
        draft_.publish(ring_, kind, header_size, payload_size);
        next_ = end;
    }

    /// Sends a message that is too long for one cell in two, which a reader fetches together. False
    /// if it has to go another way.
    bool send_doubled(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
        const Position at = next_;
        const Position second = at.after_cell();
        const std::size_t size = header.size() + payload.size();
        if (size <= uct::max_header || size > uct::max_doubled || ring_.is_last(at.cell()) ||
            !is_free(second.after_cell()))
            return false;
        const ucs::Bytes front = payload.first(uct::max_header - header.size());
        const ucs::Bytes back = payload.subspan(front.size());
        // The payload covers the second label, and must not pass for that of the next lap.
        static_assert(std::endian::native == std::endian::little);
        std::uint32_t cover = 0;
        if (back.size() >= sizeof cover) [[likely]]
            std::memcpy(&cover, back.data(), sizeof cover);
        else
            std::memcpy(&cover, back.data(), back.size());
        if (cover == second.cell() + ring_.cell_count + 1) [[unlikely]]
            return false;
        // The first cell comes last, or its reader would take it away between two stores.
        std::byte* bytes = ring_.doubled_bytes(at.cell());
        std::memcpy(bytes + uct::max_header, &cover, sizeof cover);
        ucs::copy_short(bytes + uct::max_header, back.data(), back.size());
        ucs::copy_short(bytes, header.data(), header.size());
        ucs::copy_short(bytes + header.size(), front.data(), front.size());
        next_ = second.after_cell();
        ring_.cell_at(at.cell()).publish(at.cell(), kind, header.size() | Cell::doubled,
                                         payload.size());
        return true;
    }

    /// Starts taking the next cell or two from the reader, for a message that is expected at once.
    void prepare_cells(bool doubled) const noexcept {
        ucs::prefetch_for_write(ring_.cell_at(next_.cell()).bytes);
        if (doubled)
            ucs::prefetch_for_write(ring_.cell_at(next_.cell() + 1).bytes);
    }

    bool has_lines_to_prepare() const noexcept { return next_.cell() != prepared_for_; }

    /// For a writer that is idle: takes back some of the lines that its next messages will go to,
    /// which the reader's cache still shares. It expects as many as the last burst had.
    [[gnu::noinline]] void prepare(bool data_too) noexcept {
        constexpr std::uint32_t most_bytes = 32 * ucs::KiB;
        constexpr int lines_per_call = 32;
        if (next_.cell() != burst_start_.cell()) {
            // The reader polls the very next cell, and would only take it again.
            next_cells_.follow(burst_start_.cell(), next_.cell(), 1, ring_.cell_count / 2);
            next_data_.follow(burst_start_.data(), next_.data(), 0,
                              data_too ? std::min(most_bytes, ring_.data_size / 4) : 0);
            burst_start_ = next_;
        }
        for (int i = 0; i < lines_per_call; ++i) {
            const std::uint32_t line_end = next_data_.done + whole_lines(1);
            if (next_cells_.is_due() && is_free({next_cells_.done + 1, next_.data()})) {
                ucs::take_line(ring_.cell_at(next_cells_.done++).bytes);
            } else if (next_data_.is_due() && is_free({next_.cell(), line_end})) {
                ucs::take_line(ring_.data + ring_.data_offset(next_data_.done));
                next_data_.done = line_end;
            } else {
                prepared_for_ = next_.cell();
                return;
            }
        }
    }

    /// The same for a writer that is never idle, once in a number of messages. Lines that are
    /// taken together come several times faster than one by one. Payloads that average `long_from`
    /// take theirs together anyway.
    void keep_ahead(std::size_t long_from) noexcept {
        constexpr std::uint32_t messages_per_batch = 16;
        const std::uint32_t messages = next_.cell() - burst_start_.cell();
        if (messages < messages_per_batch)
            return;
        const bool data_too = next_.data() - burst_start_.data() < messages * long_from;
        while (has_lines_to_prepare())
            prepare(data_too);
    }

    /// The last `size` bytes of data that the reader has consumed, which are free room. Null if
    /// there aren't that many in one piece.
    std::byte* last_given_back(std::uint32_t size) noexcept {
        read_ = ring_.consumed->load(std::memory_order_acquire);
        const std::uint32_t end =
            ring_.data_offset(read_.data()) / ucs::cache_line * ucs::cache_line;
        const bool free = ring_.has_room({next_.cell(), next_.data() + size}, read_);
        return free && end >= size ? ring_.data + end - size : nullptr;
    }

    /// Whether at least that many cells and bytes of the data area are free.
    bool has_free(std::uint32_t cells, std::uint32_t bytes) noexcept {
        return is_free({next_.cell() + cells, next_.data() + bytes});
    }

    const RingView& ring() const noexcept { return ring_; }
    Position position() const noexcept { return next_; }

private:
    /// Payloads start on a line, whatever the reader has stored.
    static Position start_of(const RingView& ring) noexcept {
        const Position read = ring.consumed->load(std::memory_order_acquire);
        return {read.cell(), whole_lines(read.data())};
    }

    /// How far `prepare` has got, and is to get, in cells or in data.
    struct Preparation {
        /// A burst has gone from `start` to `next`.
        void follow(std::uint32_t start, std::uint32_t next, std::uint32_t skip,
                    std::uint32_t most) noexcept {
            done = next + std::max(done - next <= most ? done - next : 0, skip);
            goal = next + std::min(next - start, most);
        }

        bool is_due() const noexcept { return ucs::is_after(goal, done); }

        std::uint32_t done;
        std::uint32_t goal;
    };

    bool is_free(Position end) noexcept {
        if (ring_.has_room(end, read_)) [[likely]]
            return true;
        read_ = ring_.consumed->load(std::memory_order_acquire);
        return ring_.has_room(end, read_);
    }

    RingView ring_;
    Position burst_start_ = next_;
    std::uint32_t prepared_for_ = next_.cell();
    Preparation next_cells_{next_.cell(), next_.cell()};
    Preparation next_data_{next_.data(), next_.data()};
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

    /// Called with each `ready`, it fetches a second cell as soon as that is written. It would slow
    /// other messages, whose writer has taken that line beforehand.
    void watch_second_cell() const noexcept {
        __builtin_prefetch(&ring_.cell_at(next_.cell() + 1));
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
        if ((layout & Cell::outside) == 0) {
            if ((layout & Cell::doubled) == 0 || header_size > uct::max_header ||
                header_size + size > uct::max_doubled || ring_.is_last(next_.cell())) [[unlikely]]
                return {kind, {}, {}};
            const std::byte* bytes = ring_.doubled_bytes(next_.cell());
            end = end.after_cell();
            return {kind, {bytes, header_size}, {bytes + header_size, size}};
        }
        const std::uint32_t start =
            (layout & Cell::wrapped) != 0 ? ucs::align_up(end.data(), ring_.data_size) : end.data();
        if (header_size > uct::max_header || ring_.data_offset(start) + size > ring_.data_size)
            [[unlikely]]
            return {kind, {}, {}};
        end = {end.cell(), start + whole_lines(size)};
        return {kind, {cell.bytes, header_size}, {ring_.data + ring_.data_offset(start), size}};
    }

    /// Moves on to `end` and gives nothing back, for a writer that looks over its own messages.
    void skip(Position end) noexcept { next_ = end; }

    /// Gives everything before `end` back to the writers.
    void consume(Position end) noexcept {
        next_ = end;
        ring_.consumed->store(end, std::memory_order_release);
    }

    /// Delivers up to `limit` messages from the ring's one writer, and returns how many. Short ones
    /// are given back together: a writer that waits for room takes the line after each store.
    template <class Deliver>
    unsigned drain(unsigned limit, Deliver&& deliver) noexcept {
        constexpr std::uint32_t most_withheld = 8 * ucs::KiB;
        std::uint32_t given_back = next_.data();
        unsigned count = 0;
        for (Position end; count < limit && ready() && deliver(peek(end)); ++count) {
            next_ = end;
            if (end.data() - given_back >= most_withheld) {
                consume(end);
                given_back = end.data();
            }
        }
        if (count != 0)
            consume(next_);
        return count;
    }

    Position position() const noexcept { return next_; }

private:
    RingView ring_;
    Position next_;
};

} // namespace weft::local
