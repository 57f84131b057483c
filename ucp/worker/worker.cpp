#include "ucp/worker/worker.hpp"

#include "ucp/proto/am/am.hpp"
#include "ucp/proto/rendezvous/receive.hpp"
#include "ucp/worker/dispatch.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <sched.h>

#include <thread>

namespace weft::ucp {

namespace {

using namespace std::chrono_literals;

// Upkeep reads the clock, and considers yielding if all these polls were empty.
constexpr unsigned polls_per_upkeep = 32;

// For an idle worker that polls so often that the coarse clock has not moved since the last upkeep.
constexpr unsigned quick_polls_per_upkeep = 256;

// Open MPI yields at every empty poll itself. Doing the same would halve the speed of a program
// that tests between bits of work.
constexpr unsigned polls_between_yields = 15;

// How long destruction waits for room to acknowledge what was received.
constexpr ucs::Duration linger = 1s;

// A shorter wait is not worth reading the clock.
constexpr unsigned upkeeps_until_timed = 4;

// After this many upkeeps with nothing done, no port is in another's way.
constexpr unsigned upkeeps_until_idle = 8;

// Not everything wakes a sleeper when a peer makes room, so it looks, at growing intervals.
constexpr ucs::Duration shortest_nap = 100us;
constexpr ucs::Duration longest_nap = 20ms;

// A tick is due by the coarse clock, which is at most this far behind a timer's.
constexpr ucs::Duration coarse_clock_lag = 10ms;

/// A peer, and the protocols' states for it.
class PeerWithProtocols final : public Peer {
public:
    PeerWithProtocols(WorkerCore& worker, std::uint64_t id, std::string description)
        : Peer(worker, id, std::move(description),
               PeerStates(eager_, rendezvous_, stream_, rma_, am_)) {}

private:
    eager::PeerState eager_;
    rma::PeerState rma_;
    rendezvous::PeerState rendezvous_;
    stream::PeerState stream_;
    am::PeerState am_{*this};
};

} // namespace

Worker::Worker(Context& context, WorkerOptions options)
    : WorkerCore(context, std::move(options), *this,
                 WorkerStates(tags, offers, active_messages, streams, one_sided, connections)),
      always_fully_(lock_.is_mutex() || ucs::profile::enabled()), quota_(context.settings().quota) {
    context.look_for_memory_driver();
    am::set_up(*this);
    if (context.wants_progress_thread())
        thread_ = std::make_unique<ProgressThread>(*this);
    inspection_.emplace(*this, tags.posted, tags.unexpected);
}

Worker::~Worker() {
    inspection_.reset();
    thread_.reset();
    reentry_.blocks_progress = true; // the callbacks below must not drive progress
    send_last_acknowledgements();
    peers.shut_down();
    connections.shut_down();
    tag::shut_down(*this);
    for (Request& request : postponed_)
        request.disown();
    try {
        context().add_traffic(traffic);
    } catch (const std::bad_alloc&) {
        // Only the counts are lost.
    }
}

// A sender whose message was received must not see it fail because we left before saying so.
void Worker::send_last_acknowledgements() noexcept {
    for (const ucs::Time deadline = ucs::now() + linger;
         !peers.flush_acknowledgements() && ucs::now() < deadline;)
        std::this_thread::sleep_for(100us);
}

std::shared_ptr<Peer> Worker::make_peer(std::uint64_t id, std::string description) {
    return std::make_shared<PeerWithProtocols>(*this, id, std::move(description));
}

[[gnu::noinline]] unsigned Worker::progress_fully() noexcept {
    bool yield = false;
    unsigned events = 0;
    {
        const ScopedLock lock(*this);
        if (std::exchange(reentry_.blocks_progress, true))
            return 0;
        WEFT_PROFILE(call, "progress", 0);
        const bool upkeep = polls_until_upkeep_ == 0 || attention_.load(std::memory_order_relaxed);
        polls_until_upkeep_ = upkeep ? polls_per_upkeep : polls_until_upkeep_ - 1;
        if (upkeep)
            events += keep_up();
        if (thread_)
            events += thread_->hand_over();
        const ucs::Time polled_at = offers.is_watching() ? ucs::now() : ucs::Time{};
        // What the progress thread has set aside must not be overtaken.
        if (thread_ && thread_->has_set_aside()) [[unlikely]]
            call_attention();
        else
            events += ports.poll();
        if (!backlog.empty()) {
            events += backlog.dispatch(quota_);
            nap_ = events != 0 || backlog.empty() ? ucs::Duration{} : nap_;
        }
        if (offers.is_watching())
            rendezvous::watch(offers, polled_at);
        reentry_.blocks_progress = false;
        recent_events_ |= events;
        if (events == 0)
            profiled.discard();
        if (upkeep) {
            const bool idle = std::exchange(recent_events_, 0) == 0;
            idle_upkeeps_ = idle ? std::min(idle_upkeeps_ + 1, upkeeps_until_idle) : 0;
            if (!idle) {
                spin_limit_.reset();
            } else if (always_yields()) {
                yield = true;
                polls_until_upkeep_ = polls_between_yields;
            } else {
                yield = has_spun_for_long();
            }
        }
    }
    if (yield)
        ::sched_yield();
    return events;
}

unsigned Worker::keep_up() noexcept {
    // Cleared first, so that a call that comes during the review is not lost.
    if (attention_.load(std::memory_order_relaxed))
        attention_.exchange(false);
    // Where other threads use the worker, a poll doesn't show that nobody sleeps or is about to.
    asleep_ = asleep_ && (options().thread_mode != UCS_THREAD_MODE_SINGLE || thread_);
    const ucs::Time now = ucs::coarse_now();
    if (std::exchange(last_upkeep_, now) == now && idle_upkeeps_ == upkeeps_until_idle &&
        recent_events_ == 0)
        polls_until_upkeep_ = quick_polls_per_upkeep;
    tick_if_due(now);
    unsigned events = postponed_.empty() ? 0 : run_postponed();
    events += active_messages.is_taking_turns() ? am::next_turn(*this) : 0;
    if (!throttled.empty())
        credit::lift_throttles(*this);
    if (connections.has_work())
        events += connections.progress();
    ports.review(idle_upkeeps_ < upkeeps_until_idle);
    return events;
}

unsigned Worker::run_postponed() noexcept {
    unsigned count = 0;
    ucs::List<Request, InQueue> round;
    round.splice(postponed_);
    for (; Request* request = round.first(); ++count) {
        request->leave_queue();
        request->operation().advance();
    }
    return count;
}

void Worker::tick_if_due(ucs::Time now) noexcept {
    if (now < next_tick_)
        return;
    next_tick_ = now + uct::Port::tick_interval;
    for (const auto& port : ports.all())
        port->tick(now);
    peers.tick(now);
    inspection_->tick(now);
    if (ReplyEndpoints* replies = peers.reply_endpoints())
        replies->tick(now);
}

bool Worker::always_yields() const noexcept {
    const std::optional<bool> setting = context().settings().yield;
    return setting ? *setting : crowded();
}

// Threads, and processes that this worker can't count, may need the CPU too.
bool Worker::has_spun_for_long() noexcept {
    return idle_upkeeps_ >= upkeeps_until_timed && !context().settings().yield.has_value() &&
           spin_limit_.is_reached(ucs::now());
}

void Worker::relax() noexcept {
    bool yield = false;
    {
        const ScopedLock lock(*this);
        yield = always_yields();
    }
    if (yield)
        ::sched_yield();
}

Status Worker::wait_for(ucs_status_ptr_t operation) noexcept {
    if (!UCS_PTR_IS_PTR(operation))
        return UCS_PTR_RAW_STATUS(operation);
    Request& request = Request::from(operation);
    for (;; progress()) {
        const ScopedLock lock(*this);
        const Status status = request.status.load(std::memory_order_relaxed);
        if (status != UCS_INPROGRESS || reentry_.blocks_progress) {
            requests.release(request);
            return status == UCS_INPROGRESS ? UCS_ERR_BUSY : status;
        }
    }
}

bool Worker::on_message(uct::Channel& from, const uct::Message& message) noexcept {
    return dispatch::on_message(*this, from, message);
}

uct::Slice Worker::place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                         std::size_t size) noexcept {
    return dispatch::place(from, kind, header, size);
}

void Worker::on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                       std::size_t size) noexcept {
    dispatch::on_placed(from, kind, header, size);
}

void Worker::on_unflushed(uct::Channel& channel) noexcept {
    if (auto* peer = static_cast<Peer*>(channel.user)) {
        peer->channels_unflushed = true;
        peer->note_unflushed();
    }
}

void Worker::on_failure(uct::Channel& channel, Status status) noexcept {
    peers.lose(channel, status);
}

Status Worker::arm() noexcept {
    if (reentry_.blocks_progress)
        return UCS_ERR_BUSY;
    polls_until_upkeep_ = 0;
    if (wakeup()->take_signal() || offers.is_watching() || !postponed_.empty() ||
        active_messages.has_work() || (thread_ && thread_->has_set_aside()) ||
        connections.has_work())
        return UCS_ERR_BUSY;
    for (const auto& port : ports.all())
        if (port->arm() != uct::done)
            return UCS_ERR_BUSY;
    asleep_ = backlog.empty();
    nap_ = std::clamp(2 * nap_, shortest_nap, longest_nap);
    wakeup()->set_timer(asleep_ ? end_of_sleep() : ucs::now() + nap_);
    return UCS_OK;
}

ucs::Time Worker::end_of_sleep() noexcept {
    for (Failover* peer = watched_peers.first(); peer != nullptr; peer = watched_peers.after(*peer))
        if (peer->needs_ticks())
            return next_tick_ + coarse_clock_lag;
    // The time stays the same from one tick to the next, so few sleeps have to set the timer.
    const std::optional<std::chrono::seconds> longest = context().options().client.longest_sleep;
    return longest ? next_tick_ + *longest : ucs::never;
}

std::vector<std::string> Worker::describe() const {
    const Address own = address(false);
    std::string transports;
    for (std::size_t i = 0; i < ports.all().size(); ++i)
        transports.append(" ").append(ports.attributes(i).label());
    return {ucs::format("worker {}", ucs::quoted(options().name)),
            ucs::format("  address: {} bytes", own.pack().size()), "  transports:" + transports};
}

} // namespace weft::ucp
