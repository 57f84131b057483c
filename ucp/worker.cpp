#include "ucp/worker.hpp"

#include "ucp/connect/connection_manager.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <sched.h>
#include <unistd.h>

#include <thread>

namespace weft::ucp {

namespace {

using namespace std::chrono_literals;

// Upkeep reads the clock, and considers yielding if all these polls were empty.
constexpr unsigned polls_per_upkeep = 32;

// Open MPI yields at every empty poll itself. Doing the same would halve the speed of a program
// that tests between bits of work.
constexpr unsigned polls_between_yields = 15;

constexpr std::size_t largest_am_header = 16 * ucs::KiB;

// How long destruction waits for room to acknowledge what was received.
constexpr ucs::Duration linger = 1s;

// A shorter wait is not worth reading the clock.
constexpr unsigned upkeeps_until_timed = 4;

// After this many upkeeps with nothing done, no port is in another's way.
constexpr unsigned upkeeps_until_idle = 8;

// Not everything wakes a sleeper when a peer makes room, so it looks, at growing intervals.
constexpr ucs::Duration shortest_nap = 100us;
constexpr ucs::Duration longest_nap = 20ms;

std::string default_name() {
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    const std::string_view name = host.data();
    return ucs::format("{:.20}:{}", name.substr(0, name.find('.')), ::getpid());
}

bool wants_wakeup(const Context& context) noexcept {
    return (context.options().features & UCP_FEATURE_WAKEUP) != 0;
}

bool wants_progress_thread(const Context& context) noexcept {
    constexpr std::uint64_t one_sided = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
    return context.settings().progress_thread.value_or((context.options().features & one_sided) !=
                                                       0);
}

bool exceeds_cpus(std::size_t processes) noexcept {
    return processes > 1 && processes > static_cast<std::size_t>(::sysconf(_SC_NPROCESSORS_ONLN));
}

} // namespace

Worker::Worker(Context& context, WorkerOptions options)
    : context_(context), crowded_by_estimate_(exceeds_cpus(context.options().processes_on_host)),
      quota_(context.settings().quota),
      lock_(options.thread_mode == UCS_THREAD_MODE_MULTI, wants_progress_thread(context)),
      id_(ucs::random_id()), options_(std::move(options)),
      status_checks(context.options().status_checks),
      requests(*this, reentry_, context.options().client_area),
      ports(context.inventory(), *this,
            {.wakeup = wants_wakeup(context) || wants_progress_thread(context),
             .wakeup_on_request = !wants_wakeup(context),
             .attention = &attention_}),
      peers(*this) {
    always_fully_ = lock_.is_mutex() || ucs::profile::enabled();
    // Acknowledgements and fences can neither wait for memory nor fail alone.
    if (!control_messages.reserve() || !answers.reserve())
        throw std::bad_alloc();
    if (options_.name.empty())
        options_.name = default_name();
    context.look_for_memory_driver();
    am.alignment = options_.am_alignment;
    am.max_header = std::min(ports.common_payload(), largest_am_header);
    if (wants_wakeup(context)) {
        wakeup_.emplace(options_.wakeup);
        for (const auto& port : ports.all())
            if (port->event_fd() >= 0)
                wakeup_->watch(port->event_fd());
    }
    if (wants_progress_thread(context))
        thread_ = std::make_unique<ProgressThread>(*this);
}

Worker::~Worker() {
    thread_.reset();
    reentry_.blocks_progress = true; // the callbacks below must not drive progress
    send_last_acknowledgements();
    peers.shut_down();
    connection_manager_.reset();
    posted.disown_all();
    for (Request& request : postponed_)
        request.disown();
    while (HeldMessage* message = unexpected.oldest()) {
        unexpected.remove(*message);
        messages.destroy(*message);
    }
    try {
        context_.add_traffic(traffic);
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

Address Worker::address(bool network_only) const {
    return {id_, options_.name, ports.addresses(network_only)};
}

[[gnu::always_inline]] inline unsigned Worker::poll_ports() noexcept {
    unsigned events = 0;
    for (uct::Port* port : ports.polled())
        events += port->progress();
    return events;
}

// Most calls have only the ports to poll. Everything else is out of line, to keep those short.
unsigned Worker::progress() noexcept {
    if (!always_fully_ && !reentry_.blocks_progress) [[likely]] {
        const ucs::BiasedLock::Attempt<ucs::BiasedLock::Section::outer> lock(lock_.biased());
        if (lock && polls_until_upkeep_ != 0 && backlog.empty() && watched.empty() &&
            !attention_.load(std::memory_order_relaxed)) [[likely]] {
            --polls_until_upkeep_;
            reentry_.blocks_progress = true;
            const unsigned events = poll_ports();
            reentry_.blocks_progress = false;
            recent_events_ |= events;
            return events;
        }
    }
    return progress_fully();
}

[[gnu::noinline]] unsigned Worker::progress_fully() noexcept {
    bool yield = false;
    unsigned events = 0;
    {
        const Guard guard(*this);
        if (std::exchange(reentry_.blocks_progress, true))
            return 0;
        WEFT_PROFILE(call, "progress", 0);
        const bool upkeep = polls_until_upkeep_ == 0 || attention_.load(std::memory_order_relaxed);
        polls_until_upkeep_ = upkeep ? polls_per_upkeep : polls_until_upkeep_ - 1;
        if (upkeep)
            events += keep_up();
        if (thread_)
            events += thread_->hand_over();
        const ucs::Time polled_at = watched.empty() ? ucs::Time{} : ucs::now();
        // What the progress thread has set aside must not be overtaken.
        if (thread_ && thread_->has_set_aside()) [[unlikely]]
            call_attention();
        else
            events += poll_ports();
        if (!backlog.empty()) {
            events += backlog.dispatch(quota_);
            nap_ = events != 0 || backlog.empty() ? ucs::Duration{} : nap_;
        }
        if (!watched.empty())
            rendezvous::watch(watched, polled_at);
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
    asleep_ = asleep_ && (options_.thread_mode != UCS_THREAD_MODE_SINGLE || thread_);
    tick_if_due();
    unsigned events = postponed_.empty() ? 0 : run_postponed();
    events += am.has_turn == nullptr ? 0 : am::next_turn(*this);
    if (!throttled.empty())
        credit::lift_throttles(*this);
    if (connection_manager_ && connection_manager_->has_work())
        events += connection_manager_->progress();
    ports.review(idle_upkeeps_ < upkeeps_until_idle);
    return events;
}

unsigned Worker::run_postponed() noexcept {
    unsigned count = 0;
    ucs::List<Request, InQueue> round;
    round.splice(postponed_);
    for (; Request* request = round.first(); ++count) {
        request->leave_queue();
        request->transfer.advance(*request);
    }
    return count;
}

ConnectionManager& Worker::connection_manager() {
    if (!connection_manager_) {
        auto manager = std::make_unique<ConnectionManager>(
            *this, uct::PortOptions{.wakeup = wakeup_.has_value(), .attention = &attention_});
        if (wakeup_)
            wakeup_->watch(manager->event_fd());
        connection_manager_ = std::move(manager);
    }
    return *connection_manager_;
}

void Worker::tick_if_due() noexcept {
    const ucs::Time now = ucs::coarse_now();
    if (now < next_tick_)
        return;
    next_tick_ = now + uct::Port::tick_interval;
    for (const auto& port : ports.all())
        port->tick(now);
    if (Replies* replies = peers.replies())
        replies->tick(now);
}

bool Worker::always_yields() const noexcept {
    const std::optional<bool> setting = context_.settings().yield;
    return setting ? *setting : crowded();
}

// Threads, and processes that this worker can't count, may need the CPU too.
bool Worker::has_spun_for_long() noexcept {
    return idle_upkeeps_ >= upkeeps_until_timed && !context_.settings().yield.has_value() &&
           spin_limit_.is_reached(ucs::now());
}

void Worker::relax() noexcept {
    bool yield = false;
    {
        const Guard guard(*this);
        yield = always_yields();
    }
    if (yield)
        ::sched_yield();
}

bool Worker::crowded() const noexcept {
    return crowded_by_estimate_ ||
           std::ranges::any_of(ports.all(), [](const auto& port) { return port->crowded(); });
}

Status Worker::wait_for(ucs_status_ptr_t operation) noexcept {
    if (!UCS_PTR_IS_PTR(operation))
        return UCS_PTR_RAW_STATUS(operation);
    Request& request = Request::from(operation);
    for (;; progress()) {
        const Guard guard(*this);
        const Status status = request.status.load(std::memory_order_relaxed);
        if (status != UCS_INPROGRESS || reentry_.blocks_progress) {
            requests.release(request);
            return status == UCS_INPROGRESS ? UCS_ERR_BUSY : status;
        }
    }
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
    if (wakeup_->take_signal() || !watched.empty() || !postponed_.empty() ||
        !am.awaiting_turn.empty() || (thread_ && thread_->has_set_aside()) ||
        (connection_manager_ && connection_manager_->has_work()))
        return UCS_ERR_BUSY;
    for (const auto& port : ports.all())
        if (port->arm() != uct::done)
            return UCS_ERR_BUSY;
    asleep_ = backlog.empty();
    nap_ = std::clamp(2 * nap_, shortest_nap, longest_nap);
    wakeup_->set_timer(asleep_ ? ucs::never : ucs::now() + nap_);
    return UCS_OK;
}

std::vector<std::string> Worker::describe() const {
    const Address own = address(false);
    std::string transports;
    for (std::size_t i = 0; i < ports.all().size(); ++i)
        transports.append(" ").append(ports.attributes(i).label());
    return {ucs::format("worker {}", ucs::quoted(options_.name)),
            ucs::format("  address: {} bytes", own.pack().size()), "  transports:" + transports};
}

} // namespace weft::ucp
