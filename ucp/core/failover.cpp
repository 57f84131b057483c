#include "ucp/core/failover.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/route/no_channel.hpp"

namespace weft::ucp {

namespace {

using Cause = uct::Recovery::Cause;
using PathState = Paths::Path::State;

// Without error handling, giving a peer up ends the job. So a reset gets this many time-outs for a
// new connection, and not just one.
constexpr int timeouts_after_reset = 20;

} // namespace

Paths& Failover::paths() const noexcept {
    return peer_.lane.paths;
}

ucs::Duration Failover::timeout() const noexcept {
    return std::clamp<ucs::Duration>(peer_.worker().context().settings().failover_timeout,
                                     uct::Port::tick_interval, std::chrono::hours(24));
}

Failover::Recovery& Failover::recovery() {
    if (!recovery_)
        recovery_ = std::make_unique<Recovery>(paths());
    return *recovery_;
}

template <class Step>
void Failover::or_condemn(Step&& step) {
    try {
        step();
    } catch (const ucs::Error& error) {
        peer_.condemn(error.status(), error.what());
    }
}

void Failover::on_outstanding() noexcept {
    if (ucs::ListHook<Watched>::linked())
        return;
    last_tick_ = ucs::coarse_now();
    peer_.worker().watched_peers.push_new(*this);
    peer_.worker().wake_sleeper();
}

// Messages.

void Failover::on_hello(uct::Channel& from, const wire::Greeting& greeting, ucs::Bytes address) {
    Path& path = *paths().find(from);
    if (greeting.session == 0) {
        peer_fails_over_ = peer_fails_over_ && !path.can_fail_over();
        return;
    }
    paths().start_journal(path);
    if (paths().search() == nullptr && !address.empty())
        address_.assign(address.begin(), address.end());
    paths().note_greeting(greeting);
    if (!recovery_ || !path.journal || !recovery_->resync.has_written_off(greeting.channel)) {
        path.theirs = greeting.channel;
        return;
    }
    // What follows this hello has been sent again on another channel.
    abandon(path, "the peer gets no answer there");
    recovery_->resync.sever(path);
}

void Failover::on_lost(uct::Channel& from, const wire::Lost& lost) {
    or_condemn([&] { recovery().resync.on_lost(from, lost); });
    go_on();
}

void Failover::on_received(uct::Channel& from, const wire::Received& received) {
    or_condemn([&] { recovery().resync.on_received(from, received); });
    go_on();
}

// Losing a channel.

void Failover::abandon(Path& path, std::string_view reason) {
    recovery().resync.abandon(path, reason);
    update_hold();
    on_outstanding();
    peer_.worker().schedule(*this);
}

bool Failover::absorb(uct::Channel& channel, Status status) noexcept {
    Path* path = paths().find(channel);
    if (path == nullptr || paths().is_closed())
        return false;
    try {
        const bool is_attempt = uct::is_connecting(channel);
        if (!is_attempt &&
            (!path->can_fail_over() || !peer_fails_over_ ||
             (path->state == PathState::in_use && path->recovery().cause() != Cause::broken)))
            return false;
        if (is_attempt) {
            if (recovery_ || path->theirs != wire::ChannelNumber::none)
                recovery().resync.forget(*path);
            if (!recovery_ || !recovery_->lane_lost)
                return false;
            recovery_->refused =
                recovery_->refused || (path->journal && path->recovery().cause() == Cause::refused);
            return true;
        }
        if (path->state != PathState::severed) {
            const std::string_view reason = channel.capabilities().connection->failure_reason();
            recovery().status = status;
            recovery_->reason =
                reason.empty() ? "" : ucs::format("{} on {}", reason, channel.attributes().label());
        }
        abandon(*path, status == UCS_ERR_CONNECTION_RESET ? "the connection was reset"
                                                          : "it no longer answers");
        recovery_->resync.forget(*path);
        return true;
    } catch (const std::bad_alloc&) {
        if (uct::is_connecting(channel))
            peer_.condemn(UCS_ERR_NO_MEMORY, "out of memory for a failover");
        return false;
    }
}

void Failover::go_on() noexcept {
    if (paths().is_closed() || !recovery_)
        return;
    update_hold();
    on_outstanding();
    peer_.worker().schedule(*this);
    try {
        if (is_stranded() && !defeat())
            search(ucs::now());
    } catch (const std::bad_alloc&) {
        // The next tick searches.
    }
}

bool Failover::is_stranded() const noexcept {
    return recovery_ && recovery_->lane_lost &&
           std::ranges::none_of(paths().all(), [](const Path& path) {
               return path.state == PathState::in_use && !uct::is_connecting(*path.channel);
           });
}

std::optional<Failover::Defeat> Failover::defeat() const noexcept {
    if (!is_stranded() || paths().is_closed())
        return std::nullopt;
    const bool is_patient = recovery_->status == UCS_ERR_CONNECTION_RESET && !peer_.is_guarded();
    const ucs::Duration patience = recovery_->refused ? timeout() / 4
                                   : is_patient       ? timeout() * timeouts_after_reset
                                                      : timeout();
    if (searched_for_ < patience && !(recovery_->refused && paths().all().empty()))
        return std::nullopt;
    if (recovery_->reason.empty() && !recovery_->refused && is_patient)
        return Defeat{recovery_->status, "its connection was reset, and no new one can be made"};
    return Defeat{recovery_->status, recovery_->reason};
}

bool Failover::send_again(MessageLog& messages) noexcept {
    try {
        recovery().resync.add_to_replay(messages);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void Failover::end_loans(const void* lender) noexcept {
    if (paths().is_closed())
        return;
    for (const Path& path : paths().all())
        if (path.journal && path.journal->log.has_loans())
            path.journal->end_loans(lender);
    if (recovery_ && !recovery_->resync.end_loans(lender))
        peer_.condemn(UCS_ERR_NO_MEMORY, "out of memory for a failover");
}

// Moving to another channel.

void Failover::update_hold() noexcept {
    Recovery& state = *recovery_;
    const Path* lane = paths().find(paths().lane());
    state.lane_lost = lane == nullptr || lane->state != PathState::in_use;
    const bool is_held = state.lane_lost || state.resync.has_replay();
    const bool is_missing = is_held || state.resync.has_anything_in_doubt();
    paths().set_recovery(is_held      ? Paths::Recovery::lane_held
                         : is_missing ? Paths::Recovery::lane_open
                                      : Paths::Recovery::none);
    if (is_missing) {
        peer_.channels_unflushed = true;
        peer_.note_unflushed();
    }
}

// A channel on which the peer has not been heard lately may be dead too.
void Failover::choose_lane() {
    const auto rank = [&](const Path& path) {
        const uct::Attributes& attributes = path.channel->attributes();
        return std::tuple(!path.is_ready() || !path.journal, is_suspect(path),
                          !path.journal || !path.journal->heard, attributes.latency,
                          -attributes.bandwidth);
    };
    const std::span<Path> all = paths().all();
    const auto best = std::ranges::min_element(all, {}, rank);
    if (best == all.end() || std::get<0>(rank(*best)))
        return;
    peer_.lane.use(*best->channel);
    recovery_->refused = false;
    searched_for_ = {};
    update_hold();
}

void Failover::report_losses() noexcept {
    while (const std::optional<Resync::Loss> loss = recovery_->resync.take_answered()) {
        const uct::Attributes& lane = paths().lane().attributes();
        if (loss->reason.empty())
            WEFT_LOG(info, "{} takes over from {} to {}, as it is faster", lane.label(),
                     loss->channel, peer_.describe());
        else
            WEFT_LOG(warn, "lost {} to {}: {}; {} takes over", loss->channel, loss->peer,
                     loss->reason,
                     lane.label() == loss->channel ? "a new connection" : lane.label());
    }
}

/// True if it has sent a message again.
bool Failover::advance() {
    Resync& resync = recovery_->resync;
    resync.exchange();
    update_hold();
    if (recovery_->lane_lost) {
        paths().greet_all();
        if (resync.is_lane_settled())
            choose_lane();
    }
    if (recovery_->lane_lost)
        return false;
    report_losses();
    const bool replayed = !uct::is_connecting(paths().lane()) && paths().greet(paths().lane()) &&
                          resync.replay_next();
    update_hold();
    return replayed;
}

ucs::Arbiter::Step Failover::serve() noexcept {
    using Step = ucs::Arbiter::Step;
    if (!recovery_ || paths().is_closed())
        return Step::idle;
    const bool was_held = paths().is_held();
    bool replayed = false;
    try {
        or_condemn([&] { replayed = advance(); });
    } catch (const std::bad_alloc&) {
        return Step::blocked;
    }
    if (replayed || (was_held && !paths().is_held()))
        return Step::worked;
    if (recovery_->lane_lost || recovery_->resync.is_busy())
        return Step::blocked;
    for (Path& path : paths().all())
        if (path.journal)
            path.journal->heard = false;
    return Step::idle;
}

// Watching.

/// True if anything is outstanding.
bool Failover::measure_silence(ucs::Duration step) noexcept {
    bool any = false;
    for (Path& path : paths().all()) {
        if (!path.journal || path.state == PathState::severed)
            continue;
        if (uct::is_connecting(*path.channel)) {
            any = any || !path.journal->log.empty();
            continue;
        }
        // An ending peer is waiting for a goodbye.
        const bool is_outstanding = path.journal->review() ||
                                    path.journal->silence != ucs::Duration() || paths().is_closed();
        const bool is_silent = path.state == PathState::abandoned
                                   ? paths().is_closed()
                                   : is_outstanding && path.recovery().is_unanswered();
        path.journal->silence = is_silent ? path.journal->silence + step : ucs::Duration();
        any = any || is_outstanding;
    }
    return any;
}

bool Failover::needs_ticks() noexcept {
    return peer_.status() == UCS_OK &&
           (paths().is_closed() || std::ranges::any_of(paths().all(), [](const Path& path) {
                return path.journal && path.is_ready() && path.journal->has_outstanding();
            }));
}

bool Failover::is_suspect(const Path& path) const noexcept {
    return path.journal && path.journal->silence >= timeout() / 2;
}

bool Failover::has_hopeful_path() const noexcept {
    return std::ranges::any_of(paths().all(), [&](const Path& path) {
        return path.can_fail_over() && path.state == PathState::in_use &&
               !uct::is_connecting(*path.channel) && !is_suspect(path);
    });
}

std::optional<Address> Failover::heard_address() const {
    try {
        if (!address_.empty())
            if (Address address = Address::unpack(ucs::Bytes(address_));
                address.worker == peer_.id())
                return address;
    } catch (const ucs::Error&) {
        // The address is damaged, so it is left to the peer to connect.
    }
    return std::nullopt;
}

void Failover::search(ucs::Time now) {
    if (const std::optional<Address> address = heard_address();
        address && paths().search() == nullptr)
        paths().set_routes(*address);
    address_ = {};
    if (RouteSearch* routes = paths().search())
        routes->open_alternatives(now, timeout() / 4);
    paths().greet_all();
}

void Failover::leave_silent_paths() {
    bool has_answer = false;
    for (Path& path : paths().all()) {
        if (!path.can_fail_over() || is_suspect(path) || !paths().greet(*path.channel) ||
            !path.is_ready())
            continue;
        if (path.journal->probe_end == 0 && send_on(*path.channel, wire::Probe{}))
            path.journal->probe_end = path.journal->log.end();
        has_answer = has_answer ||
                     (path.journal->probe_end != 0 && path.journal->silence == ucs::Duration() &&
                      path.journal->log.begin() >= path.journal->probe_end);
    }
    for (Path& path : paths().all())
        if (has_answer && path.journal && path.journal->silence >= timeout())
            abandon(path, "it no longer answers");
}

void Failover::move_to_better_path() {
    Path& lane = *paths().find(paths().lane());
    for (Path& path : paths().all()) {
        const uct::Attributes& other = path.channel->attributes();
        if (path.journal && path.is_ready() && path.journal->log.empty() &&
            is_better(other.latency, other.bandwidth, lane.channel->attributes())) {
            abandon(lane, {});
            path.journal->heard = true;
            return;
        }
    }
}

void Failover::tick(ucs::Time now, bool by_owner) noexcept {
    // A long pause says nothing of the network: this process may have been computing, or stopped.
    const ucs::Duration step = std::clamp(now - std::exchange(last_tick_, now), ucs::Duration(),
                                          std::max(timeout() / 4, uct::Port::tick_interval));
    const bool is_busy = peer_.status() == UCS_OK && (measure_silence(step) || scheduled());
    if (!is_busy && (by_owner || peer_.status() == UCS_OK))
        ucs::ListHook<Watched>::unlink();
    if (paths().is_closed()) {
        for (Path& path : paths().all())
            if (is_busy && path.journal && path.journal->silence >= timeout())
                path.recovery().sever();
        return;
    }
    if (!peer_fails_over_ || uct::is_connecting(paths().lane()))
        return;
    if (recovery_ && by_owner)
        recovery_->resync.age_questions(step, timeout());
    try {
        const bool has_suspect =
            std::ranges::any_of(paths().all(), [&](const Path& path) { return is_suspect(path); });
        if ((has_suspect || is_stranded()) && !has_hopeful_path()) {
            const bool is_answered = std::ranges::any_of(paths().all(), [](const Path& path) {
                return path.journal && path.greeted && uct::is_connecting(*path.channel) &&
                       !path.recovery().is_unanswered();
            });
            searched_for_ = is_answered ? ucs::Duration() : searched_for_ + step;
            search(now);
        } else {
            searched_for_ = {};
        }
        if (has_suspect)
            return leave_silent_paths();
        for (Path& path : paths().all())
            if (path.journal)
                path.journal->probe_end = 0;
        if (scheduled() || Journal::of(paths().lane()) == nullptr)
            return;
        if (RouteSearch* routes = paths().search())
            routes->look_again(now, timeout());
        move_to_better_path();
    } catch (const std::bad_alloc&) {
        // The next tick tries again.
    }
}

} // namespace weft::ucp
