#include "transports/shm/shared_queue.hpp"

#include <algorithm>

namespace weft::shm {

namespace {

using local::Position;
using Queue = SharedQueueView;

// Past this many stopped writers the reader waits, so that most cells stay usable.
constexpr std::size_t most_overtaken = Queue::cell_count / 2;

constexpr std::uint32_t line_size = ucs::cache_line;

std::uint32_t line_at(std::uint32_t data_position) noexcept {
    return data_position / line_size % Queue::line_count;
}

std::uint32_t lap_after(Position at) noexcept {
    return Queue::lap_of(at.cell() + Queue::cell_count);
}

} // namespace

uct::Reservation SharedQueueWriter::reserve(std::size_t header_size,
                                            std::size_t payload_size) noexcept {
    // Losing this many races in a row counts as busy, which bounds the time in here.
    constexpr int attempts = 64;
    for (int i = 0; i < attempts; ++i) {
        const Position at = queue_.tail->load(std::memory_order_acquire);
        draft_ = local::Draft(queue_.ring, at, header_size, payload_size);
        const Position end = draft_.end(payload_size);
        if (!has_room(end))
            return {};
        if (const std::optional<Position> past = end_of_pins(draft_.end(0), end)) [[unlikely]] {
            if (!has_room(*past))
                return {};
            if (claim(at, *past))
                queue_.ring.cell_at(at.cell()).publish(at.cell(), Queue::padding, 0, 0);
        } else if (claim(at, end)) {
            return draft_.room(queue_.ring, header_size);
        }
    }
    return {};
}

bool SharedQueueWriter::has_room(Position end) const noexcept {
    return queue_.ring.has_room(end, queue_.ring.consumed->load(std::memory_order_acquire));
}

/// Whoever gets the cell, the tail is moved past it.
bool SharedQueueWriter::claim(Position at, Position end) noexcept {
    const Queue::Claim mine{lap_after(at), (end.data() - at.data()) / line_size,
                            static_cast<std::uint32_t>(writer_)};
    Queue::Claim seen = queue_.claim_at(at).load(std::memory_order_acquire);
    if (seen.lap_after == Queue::lap_of(at.cell()) &&
        queue_.claim_at(at).compare_exchange_strong(seen, mine)) {
        queue_.tail->compare_exchange_strong(at, end);
        return true;
    }
    if (seen.lap_after == mine.lap_after)
        queue_.tail->compare_exchange_strong(at, seen.end(at));
    return false;
}

/// If a payload from `start` to `end` would cover pinned lines: where a padding has to end.
std::optional<Position> SharedQueueWriter::end_of_pins(Position start,
                                                       Position end) const noexcept {
    if (!queue_.pins->any.load(std::memory_order_acquire)) [[likely]]
        return std::nullopt;
    const auto pinned = [&](std::uint32_t offset) {
        return queue_.pins->has(line_at(start.data() + offset));
    };
    std::uint32_t size = end.data() - start.data();
    while (size != 0 && !pinned(size - line_size))
        size -= line_size;
    if (size == 0)
        return std::nullopt;
    while (size < 2 * local::max_ring_payload && pinned(size))
        size += line_size;
    return Position{end.cell(), start.data() + size};
}

void SharedQueueReader::overtake() noexcept {
    while (overtaken_.size() < most_overtaken && !head_is_pinned()) {
        const Position at = reader_.position();
        const Queue::Claim claim = head_claim();
        if (claim.lap_after != lap_after(at) || reader_.ready())
            return;
        try {
            overtaken_.push_back({reader_, claim, at.cell()});
        } catch (const std::bad_alloc&) {
            return;
        }
        publish_pins();
        pass_head(overtaken_.back());
    }
}

void SharedQueueReader::release_dead_writers() noexcept {
    for (std::size_t i = overtaken_.size(); i-- > 0;)
        if (!ucs::SysvMapping::exists(writer_of(overtaken_[i].claim)) &&
            !overtaken_[i].reader.ready())
            release(overtaken_[i]);
}

const SharedQueueReader::Overtaken* SharedQueueReader::find_late_message() const noexcept {
    const auto found = std::ranges::find_if(
        overtaken_, [](const Overtaken& pinned) { return pinned.reader.ready(); });
    return found != overtaken_.end() ? &*found : nullptr;
}

bool SharedQueueReader::head_is_pinned() const noexcept {
    return std::ranges::find(overtaken_, reader_.position().cell(), &Overtaken::next_visit) !=
           overtaken_.end();
}

bool SharedQueueReader::skip_pinned_head() noexcept {
    const auto pinned =
        std::ranges::find(overtaken_, reader_.position().cell(), &Overtaken::next_visit);
    if (pinned == overtaken_.end())
        return false;
    pass_head(*pinned);
    return true;
}

/// Claims the head's cell for the next lap before any writer can, and moves on.
void SharedQueueReader::pass_head(Overtaken& pinned) noexcept {
    const Position at = reader_.position();
    const Position end = head_claim().end(at);
    // Writers need the old claim to move the tail past it, so that has to be done first.
    for (Position tail = queue_.tail->load(); !ucs::is_after(tail.cell(), at.cell()) &&
                                              !queue_.tail->compare_exchange_strong(tail, end);) {
    }
    pinned.next_visit += Queue::cell_count;
    queue_.claim_at(at).store({lap_after({pinned.next_visit, 0}), 0, 0}, std::memory_order_release);
    reader_.consume(end);
}

void SharedQueueReader::release(const Overtaken& pinned) noexcept {
    queue_.ring.cell_at(pinned.next_visit).publish(pinned.next_visit, Queue::padding, 0, 0);
    overtaken_.erase(overtaken_.begin() + (&pinned - overtaken_.data()));
    publish_pins();
}

// Two claims can cover one line, if one of them skipped it. So the map is made afresh.
void SharedQueueReader::publish_pins() const noexcept {
    std::array<std::uint64_t, Queue::line_count / 64> bits{};
    for (const Overtaken& pinned : overtaken_) {
        for (std::uint32_t i = 0; i < pinned.claim.lines; ++i) {
            const std::uint32_t line = line_at(pinned.reader.position().data() + i * line_size);
            bits[line / 64] |= std::uint64_t{1} << line % 64;
        }
    }
    for (std::size_t i = 0; i < bits.size(); ++i)
        queue_.pins->bits[i].store(bits[i], std::memory_order_release);
    queue_.pins->any.store(!overtaken_.empty(), std::memory_order_release);
}

} // namespace weft::shm
