#include "transports/shm/channel.hpp"

#include "ucs/log.hpp"

namespace weft::shm {

namespace {

// A peer that sends this many messages between two ticks is busy enough for a ring.
constexpr unsigned messages_before_ring = 16;
constexpr unsigned idle_ticks_before_leaving = 10;

// Fewer lines are taken back from the reader all at once, which is no slower than memory.
constexpr std::size_t least_bypassing_payload = 512;

// A new bounce buffer costs as much in page faults as a dozen copies. So a ring starts with few,
// and gets more while it keeps running out.
constexpr unsigned first_bounce_buffers = 4;
constexpr std::uint64_t payloads_per_new_buffer = 16;

} // namespace

ShmChannel::ShmChannel(PortShared& shared, const PortAddress& peer) noexcept
    : shared_(shared), peer_(peer), attributes_(&shared.attributes) {
    capabilities_.shared_memory = this;
    capabilities_.recall = this;
}

ShmChannel::~ShmChannel() {
    forget_ring();
}

void ShmChannel::attach() {
    Segment segment = Segment::attach(peer_);
    const PortCard& card = segment.card();
    // Each side must be able to answer the other, so both refuse if either would have to.
    if ((card.wakeable == Wakeable::always || shared_.wakeable == Wakeable::always) &&
        peer_.net_namespace != shared_.address.net_namespace)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "a worker that may sleep can't be woken from "
                                              "another network namespace; share one with the peer");
    peer_wakeable_ = card.wakeable == Wakeable::always;
    if (peer_wakeable_)
        shared_.doorbell.prepare_to_ring();
    if (card.single_copy == 0) {
        shared_.without_single_copy.bulk = {};
        shared_.without_single_copy.copier = uct::Copier::none;
        attributes_ = &shared_.without_single_copy;
    }
    if (card.wakeable == Wakeable::on_request)
        peer_away_ = &segment.owner_away();
    queue_ = SharedQueueWriter(segment.queue(), shared_.address.token);
    segment_.emplace(std::move(segment));
}

std::string ShmChannel::describe_peer() const {
    return attached() ? ucs::format("process {} on this host", peer_card().pid)
                      : "a process on this host";
}

uct::Reservation ShmChannel::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    bounce_slot_ = nullptr;
    if (!in_ring_) [[unlikely]]
        return reserve_without_ring(header_size, payload_size);
    return !std::exchange(next_ring_only_, false) && can_bounce(header_size, payload_size)
               ? reserve_bounced(header_size, payload_size)
               : reserve_in_ring(header_size, payload_size);
}

inline uct::Reservation ShmChannel::reserve_in_ring(std::size_t header_size,
                                                    std::size_t payload_size) noexcept {
    if (payload_size < least_bypassing_payload) {
        bypassing_ = false;
        ring_.keep_ahead(least_bypassing_payload);
        return ring_.reserve(header_size, payload_size);
    }
    CacheGauge& gauge = payload_size < CacheGauge::least_long_payload ? short_gauge_ : long_gauge_;
    gauge.update(ring_);
    bypassing_ = gauge.distant();
    uct::Reservation room = ring_.reserve(header_size, payload_size);
    if (room && bypassing_)
        bypassed_ = std::exchange(room.payload, shared_.scratch.get());
    return room;
}

inline bool ShmChannel::can_bounce(std::size_t header_size,
                                   std::size_t payload_size) const noexcept {
    return header_size + payload_size > uct::max_header && !bounce_.empty() &&
           header_size + sizeof(BounceBuffer) <= uct::max_header;
}

inline std::byte* ShmChannel::address_of(const BounceBuffer& buffer) const noexcept {
    if (buffer.home == BounceBuffer::Home::own_segment)
        return shared_.segment.bounce_buffer(buffer.ring, buffer.index);
    return attached() ? segment_->bounce_buffer(buffer.ring, buffer.index) : nullptr;
}

uct::Reservation ShmChannel::reserve_bounced(std::size_t header_size,
                                             std::size_t payload_size) noexcept {
    ring_.keep_ahead(least_bypassing_payload);
    uct::Reservation room = ring_.reserve(header_size, sizeof(BounceBuffer));
    if (!room)
        return {};
    bounce_slot_ = std::exchange(room.payload, address_of(bounce_.top()));
    // The lines behind the last payload may still be the peer's, like those of a ring.
    if (payload_size >= CacheGauge::least_long_payload && payload_size / 2 > bounce_.top().size &&
        long_gauge_.distant())
        bypassed_ = std::exchange(room.payload, shared_.scratch.get());
    return room;
}

inline void ShmChannel::commit_bounced(uct::Kind kind, std::size_t header_size,
                                       std::size_t payload_size) noexcept {
    BounceBuffer buffer = bounce_.top();
    bounce_.pop();
    buffer.size = static_cast<std::uint16_t>(payload_size);
    std::memcpy(bounce_slot_, &buffer, sizeof buffer);
    ring_.commit(kind | bounced_flag, header_size, sizeof buffer);
    if (buffer.home == BounceBuffer::Home::own_segment)
        holding_mark_ = mark();
    if (++bounced_since_growth_ >= payloads_per_new_buffer && bounce_.empty() &&
        buffers_issued_ < bounce_buffers_per_ring) [[unlikely]]
        add_bounce_buffer();
}

// One payload's room may be lost at the end of the data area.
bool ShmChannel::has_room_for(std::size_t length, bool ring_only) noexcept {
    const std::size_t payloads = length / local::max_ring_payload + 1;
    const std::size_t bounced = ring_only ? 0 : bounce_.size();
    const std::size_t in_ring = payloads > bounced ? payloads - bounced + 1 : 0;
    return in_ring_ &&
           ring_.has_free(static_cast<std::uint32_t>(payloads),
                          static_cast<std::uint32_t>(in_ring * local::max_ring_payload));
}

void ShmChannel::add_bounce_buffer() noexcept {
    bounced_since_growth_ = 0;
    bounce_.push({BounceBuffer::Home::peers_segment, static_cast<std::uint8_t>(ring_index_),
                  buffers_issued_++, bounce_buffer_size});
}

bool ShmChannel::deliver_bounced(const uct::Message& message, uct::Receiver& receiver) noexcept {
    const auto kind = static_cast<uct::Kind>(message.kind - bounced_flag);
    const std::optional<BounceBuffer> sent = ucs::read_as<BounceBuffer>(message.payload);
    const BounceBuffer buffer = sent.value_or(BounceBuffer{}).mirrored();
    const std::byte* payload = address_of(buffer);
    if (!sent || payload == nullptr || buffer.size > bounce_buffer_size) [[unlikely]]
        return receiver.on_message(*this, {kind, {}, {}});
    __builtin_prefetch(payload);
    if (!receiver.on_message(*this, {kind, message.header, {payload, buffer.size}}))
        return false;
    if (buffer.home == BounceBuffer::Home::own_segment ? inbound_ring_ == buffer.ring
                                                       : in_ring_ && ring_index_ == buffer.ring)
        bounce_.push(buffer);
    return true;
}

void ShmChannel::note_inbound_ring(std::optional<std::uint32_t> index) noexcept {
    inbound_ring_ = index;
    bounce_.drop(BounceBuffer::Home::own_segment);
}

void ShmChannel::bypass_caches(const std::byte* payload, std::size_t size) noexcept {
    ucs::copy_past_cache(std::exchange(bypassed_, nullptr), payload, size);
}

void ShmChannel::commit(uct::Kind kind, std::size_t header_size,
                        std::size_t payload_size) noexcept {
    if (in_ring_) [[likely]] {
        if (bypassed_ != nullptr)
            bypass_caches(shared_.scratch.get(), payload_size);
        shared_.last_writer = this;
        if (bounce_slot_ != nullptr)
            commit_bounced(kind, header_size, payload_size);
        else
            ring_.commit(kind, header_size, payload_size);
    } else {
        queue_.commit(kind, header_size, payload_size);
    }
    if (peer_wakeable_) [[unlikely]]
        wake_for_message();
}

bool ShmChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    if (!in_ring_ || !ring_.send_in_cell(kind, header, payload)) [[unlikely]]
        return send_copy(kind, ucs::bytes_of(header), payload);
    return sent_in_cells();
}

inline bool ShmChannel::sent_in_cells() noexcept {
    shared_.last_writer = this;
    if (peer_wakeable_) [[unlikely]]
        wake_for_message();
    return true;
}

bool ShmChannel::send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
    return (in_ring_ && send_doubled(kind, header, payload)) ||
           send_reserved(reserve(header.size(), payload.size()), kind, header, payload);
}

inline bool ShmChannel::send_doubled(uct::Kind kind, ucs::Bytes header,
                                     ucs::Bytes payload) noexcept {
    if (!ring_.send_doubled(kind, header, payload))
        return false;
    ring_.keep_ahead(least_bypassing_payload);
    return sent_in_cells();
}

inline bool ShmChannel::send_reserved(uct::Reservation room, uct::Kind kind, ucs::Bytes header,
                                      ucs::Bytes payload) noexcept {
    if (!room)
        return false;
    if (bypassed_ != nullptr)
        bypass_caches(payload.data(), payload.size());
    else
        ucs::copy(room.payload, payload.data(), payload.size());
    ucs::copy_short(room.header, header.data(), header.size());
    commit(kind, header.size(), payload.size());
    return true;
}

[[gnu::noinline]] uct::Reservation
ShmChannel::reserve_without_ring(std::size_t header_size, std::size_t payload_size) noexcept {
    if (!introduced_) {
        introduced_ = attached() && send_control(introduce, ucs::bytes_of(shared_.address));
        if (!introduced_)
            return {};
    }
    return move_to_ring_if_busy() ? ring_.reserve(header_size, payload_size)
                                  : queue_.reserve(header_size, payload_size);
}

// Tries count too: stopped writers may have left the queue no gap that is long enough.
bool ShmChannel::move_to_ring_if_busy() noexcept {
    return queued_messages_++ >= messages_before_ring && take_ring();
}

// A recalled message keeps its room until the peer polls, so half of the ring is left to others.
uct::Recall::Offer ShmChannel::send_recallable(uct::Kind kind, ucs::Bytes header,
                                               ucs::Bytes payload) noexcept {
    if (peer_away_ == nullptr || peer_away_->load(std::memory_order_relaxed) ||
        !(in_ring_ || (introduced_ && move_to_ring_if_busy())))
        return Offer::refused;
    kind |= recallable_flag;
    bounce_slot_ = nullptr;
    if (!ring_.has_free(ring_.ring().cell_count / 2, ring_.ring().data_size / 2) ||
        !(send_doubled(kind, header, payload) ||
          send_reserved(reserve_in_ring(header.size(), payload.size()), kind, header, payload)))
        return Offer::no_room;
    holding_mark_ = mark();
    wake_if_armed();
    return Offer::sent;
}

// Through memory, two copies of a long payload take longer than the system call.
std::size_t ShmChannel::worthwhile_length() const noexcept {
    return long_gauge_.distant() ? CacheGauge::least_long_payload : 2 * local::max_ring_payload;
}

bool ShmChannel::has_read(std::uint32_t mark) const noexcept {
    return !in_ring_ ||
           !ucs::is_after(mark, ring_.ring().consumed->load(std::memory_order_acquire).cell());
}

uct::Recall::Outcome ShmChannel::recall(Handler& handler) noexcept {
    return in_ring_ ? recall_unread(ring_, segment_->recall_lock(ring_index_), handler)
                    : Outcome::all;
}

bool ShmChannel::send_control(ControlKind kind, ucs::Bytes header) noexcept {
    const uct::Reservation room = queue_.reserve(header.size(), 0);
    if (!room)
        return false;
    ucs::copy(room.header, header.data(), header.size());
    queue_.commit(kind, header.size(), 0);
    // Even this must wake the peer: later messages may be waiting behind the cell.
    if (peer_wakeable_)
        wake_for_message();
    return true;
}

bool ShmChannel::take_ring() noexcept {
    queued_messages_ = 0;
    const std::span<Segment::RingOwner> owners = segment_->ring_owners();
    for (std::uint32_t index = 0; index < owners.size(); ++index) {
        std::uint32_t nobody = 0;
        if (owners[index].load(std::memory_order_relaxed) != nobody ||
            !owners[index].compare_exchange_strong(nobody,
                                                   Segment::owner_mark(shared_.address.token)))
            continue;
        if (!send_control(enter_ring, ucs::bytes_of(index))) {
            owners[index].store(0, std::memory_order_release);
            return false;
        }
        ring_ = local::RingWriter(segment_->ring(index));
        short_gauge_ = CacheGauge(ring_, CacheGauge::Payloads::short_ones, shared_.bypass_cache);
        long_gauge_ = CacheGauge(ring_, CacheGauge::Payloads::long_ones, shared_.bypass_cache);
        ring_index_ = index;
        buffers_issued_ = 0;
        while (buffers_issued_ < first_bounce_buffers)
            add_bounce_buffer();
        in_ring_ = true;
        capabilities_.cells = peer_wakeable_ ? nullptr : &ring_;
        idle_ticks_ = 0;
        WEFT_LOG(debug, "took ring {} of process {}", index, peer_card().pid);
        return true;
    }
    return false;
}

void ShmChannel::forget_ring() noexcept {
    in_ring_ = false;
    bounce_.drop(BounceBuffer::Home::peers_segment);
    holding_mark_.reset();
    capabilities_.cells = nullptr;
    if (shared_.last_writer == this)
        shared_.last_writer = nullptr;
}

void ShmChannel::tick() noexcept {
    queued_messages_ = 0;
    if (!in_ring_)
        return;
    const std::uint32_t cell = ring_.position().cell();
    idle_ticks_ = cell == std::exchange(cell_at_last_tick_, cell) ? idle_ticks_ + 1 : 0;
    if (!awaits_reader())
        holding_mark_.reset();
    if (idle_ticks_ >= idle_ticks_before_leaving && !holding_mark_ &&
        send_control(leave_ring, {})) {
        forget_ring();
        WEFT_LOG(debug, "left a ring of process {}", peer_card().pid);
    }
}

[[gnu::noinline]] void ShmChannel::wake_for_message() noexcept {
    // Pairs with the fence in `arm`: either the peer sees the message, or we see it armed.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    wake_if_armed();
}

void ShmChannel::wake_peer() noexcept {
    if (attached() && peer_card().wakeable == Wakeable::on_request)
        wake_if_armed();
}

void ShmChannel::wake_if_armed() noexcept {
    std::atomic<std::uint32_t>& armed = segment_->armed();
    // Ring first and disarm after, so that being killed in between loses nobody's wake-up.
    std::uint32_t sleep = armed.load(std::memory_order_relaxed);
    if (sleep != 0 && shared_.doorbell.ring(peer_.cookie))
        armed.compare_exchange_strong(sleep, 0, std::memory_order_relaxed);
}

uct::RemoteAccess* ShmChannel::remote_access() noexcept {
    if (!single_copy_ && attached() && !attributes_->bulk.empty())
        single_copy_.reset(new (std::nothrow) SingleCopy(shared_.copies, *segment_, peer_.token));
    return single_copy_ ? &single_copy_->queue : nullptr;
}

uct::RemoteMemory ShmChannel::open_key(ucs::Bytes key, std::uint64_t address, std::size_t length) {
    if (!attached())
        return {};
    if (!memory_)
        memory_ = std::make_unique<PeerMemory>();
    return memory_->open(key, peer_card(), address, length);
}

uct::Status ShmChannel::flush(uct::Completion& completion) noexcept {
    return single_copy_ ? single_copy_->queue.flush(completion) : uct::done;
}

} // namespace weft::shm
