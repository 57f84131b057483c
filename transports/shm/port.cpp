#include "transports/shm/port.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <unistd.h>

#include <algorithm>
#include <limits>

namespace weft::shm {

namespace {

constexpr unsigned messages_per_poll = 32;

// After a silence, this many polls take one message from each ring. In an exchange, the message
// behind the awaited ones belongs to the next step. Looking for it costs a cache miss, and taking
// it before its receive is posted costs a copy.
constexpr unsigned sparing_polls = 8;

// The peer may be waiting for these buffers to come back with this side's data.
constexpr std::size_t bounced_bytes_per_poll = 8 * bounce_buffer_size;

// Each peer is asked about once in this many ticks, which spreads the system calls out.
constexpr unsigned ticks_per_sweep = 4;

PortCard make_card(const Settings& settings, const uct::Attributes& attributes,
                   std::uint64_t registry, const uct::PortOptions& options, std::uint64_t cookie,
                   const ucs::LifeToken& token) {
    PortCard card{
        .cookie = cookie,
        .cookie_address = ucs::address_of(token.cookie_address()),
        .process = ucs::process_id(),
        .registry = registry,
        .pid = ::getpid(),
        .ring_count = settings.max_rings,
        .ring_data_size = static_cast<std::uint32_t>(settings.ring_size),
        .wakeable = !options.wakeup             ? Wakeable::never
                    : options.wakeup_on_request ? Wakeable::on_request
                                                : Wakeable::always,
        .single_copy = !attributes.bulk.empty(),
        .large_ring_count = settings.large_rings.value_or(0),
        .large_ring_data_size = static_cast<std::uint32_t>(settings.large_ring_size),
    };
    if (::sched_getaffinity(0, sizeof card.cpus, &card.cpus) != 0)
        std::memset(&card.cpus, 0xff, sizeof card.cpus);
    return card;
}

bool differ(std::uint64_t ours, std::uint64_t theirs) noexcept {
    return ours != 0 && theirs != 0 && ours != theirs;
}

} // namespace

ShmPort::ShmPort(const Settings& settings, const uct::Attributes& attributes,
                 std::uint64_t registry, uct::Receiver& receiver, const uct::PortOptions& options)
    : receiver_(&receiver), cookie_(ucs::random_id()), token_(cookie_),
      segment_(
          Segment::create(make_card(settings, attributes, registry, options, cookie_, token_))),
      queue_(segment_.queue()), shared_{segment_,
                                        attributes,
                                        {cookie_, ucs::boot_id(), ucs::namespace_id("ipc"),
                                         ucs::namespace_id("net"), segment_.id(), token_.id()},
                                        local::CopyEngine(settings.copy, segment_.copy_states()),
                                        Doorbell(),
                                        settings.bypass_cache} {
    rings_.reserve(settings.max_rings);
    count_process(segment_.card(), +1);
    shared_.wakeable = segment_.card().wakeable;
    if (shared_.wakeable != Wakeable::never)
        shared_.doorbell.listen(cookie_);
    if (shared_.wakeable == Wakeable::always)
        liveness_.emplace(cookie_);
}

uct::Channel& ShmPort::connect(ucs::Bytes address) {
    const std::optional<PortAddress> peer = ucs::read_as<PortAddress>(address);
    if (!peer)
        throw ucs::Error(UCS_ERR_INVALID_ADDR, "its shared-memory address is malformed");
    if (differ(shared_.address.boot, peer->boot))
        throw ucs::Error(UCS_ERR_UNREACHABLE, "the peer is on another host");
    if (differ(shared_.address.ipc_namespace, peer->ipc_namespace))
        throw ucs::Error(UCS_ERR_UNREACHABLE,
                         "the peer is in another IPC namespace; share one with it, as --ipc=host "
                         "does for containers");

    const auto known = channels_.find(peer->token);
    if (known == channels_.end()) {
        auto channel = std::make_unique<ShmChannel>(shared_, *peer);
        channel->attach();
        return add_channel(std::move(channel));
    }
    ShmChannel& channel = *known->second;
    if (channel.peer().cookie != peer->cookie)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "its address is stale or from another host");
    return channel;
}

ShmChannel& ShmPort::add_channel(std::unique_ptr<ShmChannel> channel) {
    if (channel->attached())
        count_process(channel->peer_card(), +1);
    const ucs::SysvId token = channel->peer().token;
    if (liveness_)
        liveness_->add(token);
    return *channels_.emplace(token, std::move(channel)).first->second;
}

void ShmPort::count_process(const PortCard& card, int change) {
    if ((ports_by_process_[card.process] += change) == 0)
        ports_by_process_.erase(card.process);
    CPU_OR(&cpus_, &cpus_, &card.cpus);
    crowded_ = ports_by_process_.size() > static_cast<std::size_t>(CPU_COUNT(&cpus_));
}

inline bool ShmPort::has_other_work() const noexcept {
    return !shared_.copies.idle() || !departures_.empty();
}

/// False if the message has to stay, or is recallable.
inline bool ShmPort::deliver_plain(OpenRing& ring, const uct::Message& message) noexcept {
    if (message.kind < uct::first_transport_kind) [[likely]]
        return receiver_->on_message(*ring.from, message);
    return !is_recallable(message) && ring.from->deliver_bounced(message, *receiver_);
}

// Most polls find nothing, and how soon they return decides how soon a message is seen.
unsigned ShmPort::progress() noexcept {
    if (busy_polls_ == 0) [[likely]] {
        for (OpenRing& ring : rings_) {
            if (ring.expects_doubled) [[unlikely]]
                ring.reader.watch_second_cell();
            if (ring.reader.ready())
                return take_lone_message(ring);
        }
        if (!queue_.may_be_ready() && shared_.copies.idle()) [[likely]]
            return shared_.last_writer != nullptr && shared_.last_writer->has_lines_to_prepare()
                       ? prepare_to_send()
                       : 0;
    }
    return work();
}

// A message after a silence is usually alone and is usually answered. So this doesn't look for a
// second one, which could cost a cache miss, and it starts on the answer's miss early.
[[gnu::noinline]] unsigned ShmPort::take_lone_message(OpenRing& ring) noexcept {
    busy_polls_ = 1;
    local::Position end;
    const uct::Message message = ring.reader.peek(end);
    ring.expects_doubled = end.cell() - ring.reader.position().cell() == 2;
    ring.from->expect_send(ring.expects_doubled);
    if (!deliver_plain(ring, message)) [[unlikely]]
        return is_recallable(message) ? drain_mixed(ring, messages_per_poll) : 0;
    ring.reader.consume(end);
    return 1;
}

[[gnu::noinline]] unsigned ShmPort::prepare_to_send() noexcept {
    shared_.last_writer->prepare();
    return 0;
}

[[gnu::noinline]] unsigned ShmPort::work() noexcept {
    unsigned events =
        busy_polls_ < sparing_polls ? take_one_of_each() : drain_all(messages_per_poll);
    events += shared_.copies.progress();
    if (!departures_.empty()) [[unlikely]]
        events += report_departures();
    busy_polls_ =
        events != 0 || !departures_.empty() ? std::min(busy_polls_ + 1, sparing_polls) : 0;
    return events;
}

unsigned ShmPort::deliver(uct::Receiver& receiver) noexcept {
    segment_.owner_away().store(true, std::memory_order_relaxed);
    uct::Receiver* owner = std::exchange(receiver_, &receiver);
    const unsigned events = drain_all(messages_per_poll);
    receiver_ = owner;
    return events;
}

bool ShmPort::needs_polling(bool /*others_busy*/) noexcept {
    // Only the owner asks. Peers share the line, so it is stored to only for a change.
    if (std::atomic<bool>& away = segment_.owner_away(); away.load(std::memory_order_relaxed))
        away.store(false, std::memory_order_relaxed);
    return true;
}

inline unsigned ShmPort::take_one_of_each() noexcept {
    for (OpenRing& ring : rings_)
        if (ring.reader.ready())
            ring.from->expect_send(ring.expects_doubled);
    return drain_all(1);
}

inline unsigned ShmPort::drain_all(unsigned limit) noexcept {
    unsigned events = 0;
    for (OpenRing& ring : rings_)
        events += drain(ring, limit);
    return queue_.may_be_ready() ? events + drain_queue() : events;
}

inline unsigned ShmPort::drain(OpenRing& ring, unsigned limit) noexcept {
    if (ring.expects_doubled) [[unlikely]]
        ring.reader.watch_second_cell();
    bool met_recallable = false;
    std::size_t bounced = 0;
    const unsigned count = ring.reader.drain(limit, [&](const uct::Message& message) {
        if (message.kind < uct::first_transport_kind) [[likely]]
            return receiver_->on_message(*ring.from, message);
        met_recallable = is_recallable(message);
        if (met_recallable || bounced >= bounced_bytes_per_poll)
            return false;
        bounced += ucs::read_as<BounceBuffer>(message.payload).value_or(BounceBuffer{}).size;
        return ring.from->deliver_bounced(message, *receiver_);
    });
    return met_recallable ? count + drain_mixed(ring, limit - count) : count;
}

/// For a ring whose next message is recallable. The lock is not held for other messages, which may
/// run a client's callback.
[[gnu::noinline]] unsigned ShmPort::drain_mixed(OpenRing& ring, unsigned limit) noexcept {
    const auto deliver = [&](const uct::Message& message) {
        return receiver_->on_message(*ring.from, message);
    };
    unsigned count = 0;
    while (const unsigned run =
               drain_recallable(ring.reader, *ring.recall_lock, limit - count, deliver)) {
        count += run;
        count += ring.reader.drain(limit - count, [&](const uct::Message& message) {
            return deliver_plain(ring, message);
        });
        if (count == limit || !ring.reader.ready())
            break;
    }
    return count;
}

[[gnu::noinline]] unsigned ShmPort::drain_queue() noexcept {
    return queue_.drain(messages_per_poll, [this](ucs::SysvId writer, const uct::Message& message) {
        try {
            return on_queue_message(writer, message);
        } catch (const std::bad_alloc&) {
            return false;
        }
    });
}

bool ShmPort::on_queue_message(ucs::SysvId writer, const uct::Message& message) {
    const auto known = channels_.find(writer);
    if (known == channels_.end()) {
        if (message.kind == introduce)
            on_introduction(writer, message.header);
        return true;
    }
    ShmChannel& from = *known->second;
    switch (message.kind) {
    case introduce: return true;
    case enter_ring: open_ring(from, message.header); return true;
    case leave_ring: return close_ring(from);
    default: return receiver_->on_message(from, message);
    }
}

void ShmPort::on_introduction(ucs::SysvId writer, ucs::Bytes header) {
    const std::optional<PortAddress> peer = ucs::read_as<PortAddress>(header);
    if (!peer || peer->token != writer)
        return;
    auto channel = std::make_unique<ShmChannel>(shared_, *peer);
    try {
        channel->attach();
    } catch (const ucs::Error& error) {
        // Its messages are still delivered. A peer that has merely exited needs no answer.
        if (ucs::SysvMapping::exists(writer))
            WEFT_LOG(warn, "can't answer a peer on shared memory: {}", error.what());
    }
    add_channel(std::move(channel));
}

void ShmPort::open_ring(ShmChannel& from, ucs::Bytes header) noexcept {
    const std::optional<std::uint32_t> index = ucs::read_as<std::uint32_t>(header);
    const auto conflicts = [&](const OpenRing& ring) {
        return ring.index == index || ring.from == &from;
    };
    if (!index || *index >= segment_.card().ring_count || std::ranges::any_of(rings_, conflicts))
        return;
    from.note_inbound_ring(index);
    rings_.push_back(
        {local::RingReader(segment_.ring(*index)), &from, &segment_.recall_lock(*index), *index});
}

bool ShmPort::close_ring(ShmChannel& from) noexcept {
    const auto ring = std::ranges::find(rings_, &from, &OpenRing::from);
    if (ring == rings_.end())
        return true;
    // The writer recalls nothing any more, but may have died while it did.
    ring->recall_lock->store(false, std::memory_order_relaxed);
    for (unsigned left = segment_.ring(ring->index).cell_count, count = 1; left != 0 && count != 0;
         left -= count)
        count = drain(*ring, left);
    if (ring->reader.ready())
        return false;
    from.note_inbound_ring(std::nullopt);
    left_rings_[ring->index] = &from;
    rings_.erase(ring);
    free_left_rings();
    return true;
}

/// A ring's next writer will use its bounce buffers, so its last one must have read them all.
void ShmPort::free_left_rings(const ShmChannel* departed) noexcept {
    for (std::size_t index = 0; index < segment_.card().ring_count; ++index) {
        const ShmChannel*& writer = left_rings_[index];
        if (writer != nullptr && (writer == departed || !writer->awaits_reader())) {
            writer = nullptr;
            segment_.ring_owners()[index].store(0, std::memory_order_release);
        }
    }
}

void ShmPort::tick(ucs::Time now) noexcept {
    // An owner that rarely calls progress gets a whole sweep each time.
    const bool overdue = now - std::exchange(last_tick_, now) > 2 * tick_interval;
    for (auto& [token, channel] : channels_)
        channel->tick();
    free_left_rings();
    sweep(overdue ? 1 : ticks_per_sweep);
}

void ShmPort::sweep(unsigned every) noexcept {
    unsigned turn = ticks_++;
    for (auto& [token, channel] : channels_) {
        try {
            if (turn++ % every == 0)
                check_liveness(*channel);
        } catch (const std::exception&) {
            // Tried again in the next sweep.
        }
    }
    queue_.overtake();
    queue_.release_dead_writers();
}

void ShmPort::check_liveness(ShmChannel& channel) {
    const ucs::SysvId token = channel.peer().token;
    if (!ucs::SysvMapping::exists(token)) {
        if (std::ranges::find(departures_, token, &Departure::token) == departures_.end())
            departures_.push_back({token, queue_.mark()});
        busy_polls_ = sparing_polls;
    } else if (!channel.attached()) {
        channel.attach();
        count_process(channel.peer_card(), +1);
    }
}

[[gnu::noinline]] unsigned ShmPort::report_departures() noexcept {
    unsigned reported = 0;
    while (!departures_.empty() && queue_.has_passed(departures_.front().mark)) {
        const ucs::SysvId token = departures_.front().token;
        ShmChannel& channel = *channels_.find(token)->second;
        if (!close_ring(channel))
            break;
        free_left_rings(&channel);
        // It may have died between taking a ring and saying so.
        for (Segment::RingOwner& owner : segment_.ring_owners())
            if (owner.load(std::memory_order_relaxed) == Segment::owner_mark(token))
                owner.store(0, std::memory_order_release);

        // Out of the map first, so that the receiver can't connect to it again.
        const auto departed = channels_.extract(token);
        departures_.erase(departures_.begin());
        if (liveness_)
            liveness_->remove(token);
        if (channel.attached())
            count_process(channel.peer_card(), -1);
        receiver_->on_failure(channel, UCS_ERR_CONNECTION_RESET);
        ++reported;
    }
    return reported;
}

uct::Status ShmPort::arm() noexcept {
    shared_.doorbell.clear();
    if (liveness_ && liveness_->take_alarm())
        sweep(1);
    sleeps_ = sleeps_ % std::numeric_limits<std::uint32_t>::max() + 1;
    segment_.armed().store(sleeps_, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    // Messages behind an unpublished cell have rung already, and would not ring again.
    queue_.overtake();
    if (liveness_)
        liveness_->start();
    const auto ready = [](const OpenRing& ring) { return ring.reader.ready(); };
    return queue_.ready() || has_other_work() || std::ranges::any_of(rings_, ready) ? uct::busy
                                                                                    : uct::done;
}

} // namespace weft::shm
