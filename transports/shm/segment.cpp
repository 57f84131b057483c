#include "transports/shm/segment.hpp"

#include "ucs/error.hpp"

namespace weft::shm {

namespace {

// Processors fetch cache lines in pairs, so words with different writers are kept two apart.
constexpr std::size_t apart = 2 * ucs::cache_line;
constexpr std::size_t part_alignment = 4 * ucs::KiB;

bool is_data_size(std::uint32_t size) noexcept {
    return std::has_single_bit(size) && size >= 2 * local::max_ring_payload;
}

} // namespace

/// A ring's data area follows this.
struct Segment::RingHead {
    alignas(apart) std::atomic<local::Position> consumed;
    alignas(apart) RecallLock recall_lock;
    alignas(part_alignment) local::Cell cells[256];
};

/// The rings follow this, and their bounce buffers follow them.
struct Segment::Layout {
    PortCard card;
    alignas(apart) std::atomic<std::uint32_t> armed;
    std::atomic<bool> owner_away;
    alignas(apart) RingOwner ring_owners[most_rings];
    alignas(apart) std::atomic<local::Position> queue_tail;
    alignas(apart) std::atomic<local::Position> queue_consumed;
    SharedQueueView::Pins queue_pins;
    alignas(apart) std::atomic<SharedQueueView::Claim> queue_claims[SharedQueueView::cell_count];
    alignas(apart) local::Cell queue_cells[SharedQueueView::cell_count];
    alignas(part_alignment) std::byte queue_data[SharedQueueView::data_size];
    alignas(part_alignment) local::StateWord copy_states[65536];
};

Segment::Segment(ucs::SysvMapping mapping, const PortCard& card) noexcept
    : mapping_(std::move(mapping)), card_(card),
      bounce_buffers_(mapping_.base() + sizeof(Layout) +
                      size_of_rings_before(card.ring_count, card)) {}

Segment Segment::create(const PortCard& card) {
    Segment segment(ucs::SysvMapping::create(size_for(card)), card);
    segment.layout().card = card;
    return segment;
}

Segment Segment::attach(const PortAddress& address) {
    ucs::SysvMapping mapping = ucs::SysvMapping::attach(address.segment);
    PortCard card{};
    if (mapping.size() >= sizeof(Layout))
        std::memcpy(&card, mapping.base(), sizeof card);
    if (card.cookie != address.cookie)
        throw ucs::Error(UCS_ERR_UNREACHABLE,
                         "the segment that its address names is someone else's: the peer has "
                         "exited, or is in another IPC namespace");
    if (card.ring_count > most_rings || !is_data_size(card.ring_data_size) ||
        !is_data_size(card.data_size_of(0)) || mapping.size() != size_for(card))
        throw ucs::Error(UCS_ERR_UNREACHABLE, "its shared memory is damaged");
    return {std::move(mapping), card};
}

std::size_t Segment::size_of_rings_before(unsigned index, const PortCard& card) noexcept {
    const std::size_t large = std::min(index, card.large_ring_count);
    return index * sizeof(RingHead) + large * card.large_ring_data_size +
           (index - large) * card.ring_data_size;
}

std::size_t Segment::size_for(const PortCard& card) noexcept {
    return sizeof(Layout) + size_of_rings_before(card.ring_count, card) +
           card.ring_count * bounce_buffers_per_ring * bounce_buffer_size;
}

Segment::Layout& Segment::layout() const noexcept {
    return *reinterpret_cast<Layout*>(mapping_.base());
}

std::atomic<std::uint32_t>& Segment::armed() const noexcept {
    return layout().armed;
}

std::atomic<bool>& Segment::owner_away() const noexcept {
    return layout().owner_away;
}

SharedQueueView Segment::queue() const noexcept {
    Layout& all = layout();
    return {{&all.queue_consumed, all.queue_cells, all.queue_data, SharedQueueView::cell_count,
             sizeof all.queue_data},
            &all.queue_tail,
            all.queue_claims,
            &all.queue_pins};
}

std::span<Segment::RingOwner> Segment::ring_owners() const noexcept {
    return {layout().ring_owners, card_.ring_count};
}

Segment::RingHead& Segment::ring_head(unsigned index) const noexcept {
    return *reinterpret_cast<RingHead*>(mapping_.base() + sizeof(Layout) +
                                        size_of_rings_before(index, card_));
}

local::RingView Segment::ring(unsigned index) const noexcept {
    RingHead& head = ring_head(index);
    return {&head.consumed, head.cells, reinterpret_cast<std::byte*>(&head + 1),
            static_cast<std::uint32_t>(std::size(head.cells)), card_.data_size_of(index)};
}

RecallLock& Segment::recall_lock(unsigned index) const noexcept {
    return ring_head(index).recall_lock;
}

std::span<local::StateWord> Segment::copy_states() const noexcept {
    return layout().copy_states;
}

} // namespace weft::shm
