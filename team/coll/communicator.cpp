#include "team/coll/communicator.hpp"

#include "team/coll/algorithms.hpp"
#include "team/coll/set_up.hpp"
#include "team/coll/staging.hpp"
#include "ucs/c_api.hpp"
#include "ucs/slow_path.hpp"

#include <cassert>

namespace weft::coll {

namespace {

constexpr unsigned polls_per_clock_reading = 256;
constexpr ucs::Duration check_interval = std::chrono::milliseconds(20);

// While a rank waits only for the segment, the runtime's progress would delay its answer. So it
// spins for about a microsecond between two of those, or gives up its CPU several times.
constexpr unsigned spins_per_progress = 2048;
constexpr unsigned yields_per_progress = 8;

Task begin(Context& context, const Call& call) {
    const bool may_be_on_device = ucs::has_slow_path_reason(ucs::SlowPathReason::find_memory_type);
    return may_be_on_device && !is_in_host_memory(call) ? run_staged(context, call)
                                                        : run_algorithm(context, call);
}

[[gnu::noinline]] Task set_up_and_begin(Context& context, const Call& call) {
    co_await set_up(context);
    co_await begin(context, call);
}

} // namespace

Status Communicator::start(const weft_collective_t& collective) {
    return launch(collective, 0);
}

Status Communicator::run(const weft_collective_t& collective) {
    const Status status = launch(collective, context_.yields ? 0 : spins_per_progress);
    return status == UCS_INPROGRESS ? wait() : status;
}

[[gnu::always_inline]] inline Status Communicator::launch(const weft_collective_t& collective,
                                                          unsigned spins) {
    if (state_ != State::idle) [[unlikely]] {
        if (state_ == State::broken)
            return context_.failure();
        throw ucs::Error(UCS_ERR_BUSY, "a collective is under way; run one at a time");
    }
    call_.assign(collective, context_.rank, context_.size, offsets_);
    context_.engine->count(call_.kind, call_.bytes);
    if (call_.is_empty)
        return UCS_OK;
    if (context_.segment)
        context_.segment->spins = spins;
    try {
        task_ = context_.is_set_up() ? begin(context_, call_) : set_up_and_begin(context_, call_);
    } catch (...) {
        context_.fail(report_exception("a collective"));
    }
    state_ = State::running;
    return settle();
}

[[gnu::always_inline]] inline Status Communicator::settle() noexcept {
    if (context_.failure() != UCS_OK) [[unlikely]]
        return wind_down();
    if (!task_.has_succeeded())
        return UCS_INPROGRESS;
    assert(!context_.messages.are_pending());
    task_ = {};
    state_ = State::idle;
    if (!std::exchange(context_.messages.truncated, false)) [[likely]]
        return UCS_OK;
    WEFT_LOG(error, "{} cut a block short, since the ranks' counts don't match",
             name_of(call_.kind));
    return UCS_ERR_MESSAGE_TRUNCATED;
}

Status Communicator::test() noexcept {
    if (state_ != State::running) [[unlikely]]
        return state_ == State::idle ? UCS_OK : wind_down();
    task_.poll();
    const Status status = settle();
    if (state_ == State::running && ++polls_ % polls_per_clock_reading == 0) [[unlikely]]
        check_awaited_rank();
    return status;
}

[[gnu::noinline]] Status Communicator::wait() noexcept {
    for (unsigned polls = 1;; ++polls) {
        if (context_.yields && !context_.messages.are_pending() && polls % yields_per_progress != 0)
            ::sched_yield();
        else
            context_.messages.progress();
        if (const Status status = test(); status != UCS_INPROGRESS)
            return status;
    }
}

void Communicator::fail(Status status) noexcept {
    context_.fail(status);
    wind_down();
}

Status Communicator::wind_down() noexcept {
    if (state_ == State::idle || state_ == State::running) {
        state_ = State::draining;
        if (context_.segment)
            context_.segment->fail(context_.failure());
        context_.messages.revoke(context_.failure());
        context_.messages.cancel();
    }
    if (!context_.messages.have_ended())
        return UCS_INPROGRESS;
    task_ = {};
    state_ = State::broken;
    return context_.failure();
}

Status Communicator::status_of_awaited(Rank rank) const noexcept {
    if (const Status status = context_.messages.check(rank); status != UCS_OK)
        return status;
    if (context_.wait != Context::Wait::segment)
        return UCS_OK;
    const Segment& segment = *context_.segment;
    if (segment.failure() != UCS_OK)
        return segment.failure();
    return ucs::SysvMapping::exists(segment.card(segment.awaited()).life_token)
               ? UCS_OK
               : UCS_ERR_CONNECTION_RESET;
}

// A rank may do its part and leave between our poll and our check. So only the second check of the
// same wait fails it.
void Communicator::check_awaited_rank() noexcept {
    const ucs::Time now = ucs::coarse_now();
    if (now < next_check_)
        return;
    next_check_ = now + check_interval;
    const Rank rank = context_.wait == Context::Wait::segment
                          ? context_.hosts.local_ranks()[context_.segment->awaited()]
                          : context_.messages.awaited();
    const Status status = status_of_awaited(rank);
    const Suspicion current{rank, context_.messages.ended_count() +
                                      (context_.segment ? context_.segment->step() : 0)};
    if (std::exchange(suspicion_, status != UCS_OK ? std::optional(current) : std::nullopt) !=
            current ||
        status == UCS_OK)
        return;
    WEFT_LOG(error,
             "{} has failed while waiting for rank {} of {}: {}. That rank or another has ended or "
             "given up; see their output",
             name_of(call_.kind), rank, context_.size, ucs_status_string(status));
    fail(status);
}

} // namespace weft::coll
