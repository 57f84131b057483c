#include "ucp/worker/progress_thread.hpp"

#include "ucp/proto/rma/flush.hpp"
#include "ucp/worker/worker.hpp"
#include "ucs/thread.hpp"

namespace weft::ucp {

namespace {

using namespace std::chrono_literals;

// Naps double from the first to a limit. An owner that stops polling is noticed after one or two.
constexpr ucs::Duration first_nap = 500us;
constexpr ucs::Duration longest_look = 4ms;

// Even armed ports are looked at this often: a peer in another network namespace can't wake them.
constexpr ucs::Duration longest_sleep = 250ms;

// After a one-sided message, more tend to follow. Polling for this long spares each of them a
// wake-up.
constexpr ucs::Duration poll_after_message = 50us;

} // namespace

ProgressThread::ProgressThread(Worker& worker) noexcept : worker_(worker) {
    worker_.context().memory().servers.add(*this);
}

ProgressThread::~ProgressThread() {
    worker_.context().memory().servers.remove(*this);
}

void ProgressThread::stop() noexcept {
    if (!thread_.joinable())
        return;
    stopping_ = true;
    stop_bell_->ring();
    thread_.join();
}

void ProgressThread::start() noexcept {
    try {
        descriptors_.push_back({stop_bell_.emplace().fd(), POLLIN, 0});
        for (const auto& port : worker_.ports.all())
            descriptors_.push_back({port->event_fd(), POLLIN, 0});
        thread_ = ucs::start_thread("weft-progress", [this] { run(); });
    } catch (const std::exception& error) {
        WEFT_LOG(warn, "peers' one-sided operations will wait for this worker's progress: {}",
                 error.what());
    }
}

void ProgressThread::run() noexcept {
    ucs::prefer_short_turns();
    ucs::Duration nap = first_nap;
    sleep(nap, false);
    for (unsigned quiet_turns = 0; !stopping_;) {
        const Outcome outcome = owner_polled_.exchange(false) ? Outcome{} : take_turn();
        quiet_turns = outcome.armed && !outcome.set_aside ? quiet_turns + 1 : 0;
        // On a network every message wakes a sleeper, which then takes a CPU from some rank. So
        // the thread only naps while the traffic is two-sided.
        const bool on_ports = outcome.armed && (outcome.served || quiet_turns > 1);
        const ucs::Duration limit = on_ports && outcome.answered ? longest_sleep : longest_look;
        nap = outcome.served ? first_nap : std::min(2 * nap, limit);
        // More is likely to be waiting at a port that was busy again at once. What has woken a
        // sleeping owner too is left to that owner.
        if (outcome.served && !outcome.armed)
            std::this_thread::yield();
        else if (sleep(nap, on_ports) && outcome.owner_asleep)
            sleep(first_nap, false);
    }
}

ProgressThread::Outcome ProgressThread::take_turn() noexcept {
    Outcome outcome;
    WorkerLock& lock = worker_.lock();
    if (!lock.try_borrow())
        return outcome;
    outcome.owner_asleep = worker_.has_sleeper();
    const auto armed = [](const auto& port) { return port->arm() == uct::done; };
    const std::size_t set_aside_before = set_aside_.size();
    unsigned events = 0;
    for (ucs::Time poll_until{}; !stopping_;) {
        served_ = 0;
        events += serve(outcome);
        if (served_ != 0) {
            outcome.served = true;
            poll_until = ucs::now() + poll_after_message;
        }
        if (!lock.may_keep() || ucs::now() >= poll_until)
            break;
    }
    outcome.set_aside = set_aside_.size() != set_aside_before;
    outcome.armed = std::ranges::all_of(worker_.ports.all(), armed);
    // A port that can't be armed may have work that only the owner can do.
    if (events != 0 || outcome.served || !outcome.armed)
        worker_.call_attention();
    lock.give_back();
    return outcome;
}

unsigned ProgressThread::serve(Outcome& outcome) noexcept {
    const std::shared_lock access(worker_.context().memory().servers.access);
    unsigned events = 0;
    for (const auto& port : worker_.ports.all())
        events += port->deliver(*this);
    outcome.answered = keep_paths_up();
    for (Peer& peer : worker_.unflushed)
        outcome.answered = peer.queues.send_in_background(served_) && outcome.answered;
    return events;
}

/// A one-sided operation must get through a failover while the owner computes. True if none is
/// under way.
bool ProgressThread::keep_paths_up() noexcept {
    const ucs::Time now = ucs::coarse_now();
    const bool is_due = now >= next_tick_;
    if (is_due)
        next_tick_ = now + uct::Port::tick_interval;
    bool is_calm = true;
    for (Failover* next = worker_.watched_peers.first(); next != nullptr;) {
        Failover& failover = *std::exchange(next, worker_.watched_peers.after(*next));
        if (is_due)
            failover.tick(now, false);
        ucs::Arbiter::Step step = ucs::Arbiter::Step::worked;
        while (failover.scheduled() && step == ucs::Arbiter::Step::worked)
            if (step = failover.serve(); step == ucs::Arbiter::Step::idle)
                failover.ucs::Arbiter::Group::unlink();
        is_calm = is_calm && !failover.scheduled();
    }
    return is_calm;
}

/// Tells whether a descriptor ended it.
bool ProgressThread::sleep(ucs::Duration limit, bool on_ports) noexcept {
    const timespec time{0, std::chrono::nanoseconds(limit).count()};
    return ::ppoll(descriptors_.data(), on_ports ? descriptors_.size() : 1, &time, nullptr) > 0;
}

bool ProgressThread::on_message(uct::Channel& from, const uct::Message& message) noexcept {
    const auto kind = static_cast<wire::Kind>(message.kind);
    // A confirmation may let a fence pass, and the puts and atomics behind it.
    const auto* peer = static_cast<const Peer*>(from.user);
    if (kind == wire::Kind::hello || kind == wire::Kind::lost || kind == wire::Kind::received ||
        wire::is_for_target(kind) ||
        (kind == wire::Kind::confirmed && peer != nullptr && rma::has_no_waiting_flush(*peer))) {
        ++served_;
        return worker_.on_message(from, message);
    }
    // The origin does all of a shared transfer by itself.
    if (kind == wire::Kind::share || peer == nullptr)
        return true;
    if (bytes_set_aside_ > worker_.context().settings().unexpected_limit)
        return false;
    try {
        std::vector<std::byte> bytes(message.header.size() + message.payload.size());
        std::ranges::copy(message.payload, std::ranges::copy(message.header, bytes.begin()).out);
        set_aside_.push_back(
            {&from, from.user, message.kind, message.header.size(), std::move(bytes)});
    } catch (const std::bad_alloc&) {
        return false;
    }
    bytes_set_aside_ += sizeof(SetAside) + set_aside_.back().bytes.size();
    from.received += wire::weight(message.kind, message.payload.size());
    return true;
}

uct::Slice ProgressThread::place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                                 std::size_t size) noexcept {
    if (!wire::is_for_target(static_cast<wire::Kind>(kind)))
        return {};
    ++served_;
    return worker_.place(from, kind, header, size);
}

void ProgressThread::on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                               std::size_t size) noexcept {
    worker_.on_placed(from, kind, header, size);
}

unsigned ProgressThread::hand_over() noexcept {
    owner_polled_.store(true, std::memory_order_relaxed);
    unsigned count = 0;
    for (; !set_aside_.empty(); ++count, set_aside_.pop_front()) {
        const SetAside& message = set_aside_.front();
        const ucs::Bytes bytes = message.bytes;
        // The message was counted when it was set aside, so it stands even if its channel has been
        // severed since.
        uct::Channel& from = *message.from;
        const std::uint64_t received = from.received;
        void* const user = std::exchange(from.user, message.user);
        const bool taken = worker_.on_message(from, {message.kind, bytes.first(message.header_size),
                                                     bytes.subspan(message.header_size)});
        from.user = user;
        from.received = received;
        if (!taken)
            break;
        bytes_set_aside_ -= sizeof(SetAside) + bytes.size();
    }
    return count;
}

} // namespace weft::ucp
