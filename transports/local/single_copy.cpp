#include "transports/local/single_copy.hpp"

#include <sched.h>

#include <bit>

namespace weft::local {

namespace {

using Step = ucs::Arbiter::Step;

struct WindowFields {
    std::uint32_t state_index;
    std::uint32_t ticket;
    std::uint64_t base;
    std::uint64_t pieces;
};

WindowFields fields_of(const uct::Window& window) noexcept {
    return std::bit_cast<WindowFields>(window);
}

uct::Window window_over(const uct::Region& region, std::uint32_t index,
                        std::uint32_t ticket) noexcept {
    return std::bit_cast<uct::Window>(
        WindowFields{index, ticket, ucs::address_of(region.base), region.pieces});
}

CopyEnds ends_of(const uct::Region& local, const uct::Window& remote) noexcept {
    return {local, {}, RemoteRegion(fields_of(remote).base, fields_of(remote).pieces)};
}

bool next_goes(const ucs::List<CopyJob>& jobs, Direction direction) noexcept {
    return !jobs.empty() && jobs.front().direction == direction;
}

} // namespace

CopyEngine::CopyEngine(const CopyLimits& limits, std::span<StateWord> own_states)
    : limits_(limits), states_(own_states),
      jobs_(ucs::PoolLimits{limits.pool_grow, limits.pool_limit}), batch_(limits.max_iov) {}

CopyQueue::~CopyQueue() {
    for (Jobs* jobs : {&leading_, &settling_, &ended_, &assisting_, &flushes_}) {
        while (CopyJob* job = jobs->first()) {
            stop_assistance(*job);
            discard(*job);
        }
    }
}

std::optional<uct::Window> CopyQueue::expose(const uct::Region& source) noexcept {
    const std::optional<std::uint32_t> index =
        source.length <= CopyState::max_length ? engine_.states_.take() : std::nullopt;
    if (!index)
        return std::nullopt;
    return window_over(source, *index, CopyState::open(engine_.states_[*index], source.length));
}

void CopyQueue::withdraw(const uct::Window& window) noexcept {
    // A job that assists for this window stays queued. It can claim nothing, so it touches nothing.
    const WindowFields fields = fields_of(window);
    CopyState::withdraw(engine_.states_[fields.state_index], fields.ticket);
    engine_.states_.give_back(fields.state_index);
}

uct::Window CopyQueue::describe(const uct::Region& target) const noexcept {
    return window_over(target, 0, 0);
}

CopyState CopyQueue::own_state(const uct::Window& window, std::size_t length) const noexcept {
    const WindowFields fields = fields_of(window);
    return {engine_.states_[fields.state_index], fields.ticket, length};
}

std::optional<CopyState> CopyQueue::peer_state(const uct::Window& window,
                                               std::size_t length) const noexcept {
    const WindowFields fields = fields_of(window);
    if (fields.state_index >= peer_states_.size() || length > CopyState::max_length)
        return std::nullopt;
    return CopyState(peer_states_[fields.state_index], fields.ticket, length);
}

uct::Status CopyQueue::read(const uct::Window& source, const uct::Region& target,
                            std::size_t offset, Sharing sharing,
                            uct::Completion& completion) noexcept {
    const std::optional<CopyState> state = peer_state(source, target.length);
    if (!state)
        return UCS_ERR_INVALID_PARAM;
    return lead(Direction::read, *state, ends_of(target, source), offset,
                sharing == Sharing::assisted, completion);
}

void CopyQueue::assist(const uct::Window& window, const uct::Region& source,
                       const uct::Window& target) noexcept {
    help(Direction::write, own_state(window, source.length), ends_of(source, target));
}

uct::Status CopyQueue::copy_now(Direction direction, const uct::Region& local,
                                std::uint64_t address) noexcept {
    CopyEnds ends{local, {}, RemoteRegion(address, 0)};
    engine_.batch_.begin(space_, direction);
    engine_.batch_.add(ends, {0, local.length});
    return engine_.batch_.end();
}

uct::Status CopyQueue::copy(Direction direction, const uct::Region& local, std::uint64_t address,
                            const std::optional<uct::Window>& shared,
                            uct::Completion& completion) noexcept {
    return lead(direction, shared ? own_state(*shared, local.length) : CopyState(),
                {local, {}, RemoteRegion(address, 0)}, 0, shared.has_value(), completion);
}

void CopyQueue::assist_copy(Direction direction, const uct::Region& local,
                            const uct::Window& window) noexcept {
    if (const std::optional<CopyState> state = peer_state(window, local.length))
        help(direction, *state, ends_of(local, window));
}

uct::Status CopyQueue::lead(Direction direction, CopyState state, CopyEnds ends, std::size_t offset,
                            bool assisted, uct::Completion& completion) noexcept {
    CopyJob* job = start(CopyJob::Role::lead, leading_, &completion);
    if (job == nullptr)
        return uct::busy;
    job->direction = direction;
    job->assisted = assisted;
    job->state = state;
    job->todo = {offset, assisted ? CopyState::midpoint(ends.local.length) : ends.local.length};
    job->ends = std::move(ends);
    ++led_;
    return uct::posted;
}

void CopyQueue::help(Direction direction, CopyState state, CopyEnds ends) noexcept {
    CopyJob* job = space_.refused() ? nullptr : start(CopyJob::Role::assist, assisting_, nullptr);
    if (job == nullptr)
        return;
    job->direction = direction;
    job->state = state;
    job->ends = std::move(ends);
}

uct::Status CopyQueue::flush(uct::Completion& completion) noexcept {
    if (led_ == 0)
        return uct::done;
    CopyJob* job = start(CopyJob::Role::flush, flushes_, &completion);
    if (job == nullptr)
        return uct::busy;
    job->copies_ahead = led_;
    return uct::posted;
}

void CopyQueue::cancel(uct::Completion& completion) noexcept {
    auto& job = *static_cast<CopyJob*>(completion.handle);
    stop_assistance(job);
    discard(job);
}

CopyJob* CopyQueue::start(CopyJob::Role role, Jobs& queue, uct::Completion* completion) noexcept {
    CopyJob* job = engine_.jobs_.make();
    if (job == nullptr)
        return nullptr;
    job->role = role;
    job->serial = next_serial_++;
    job->completion = completion;
    if (completion != nullptr)
        completion->handle = job;
    queue.push_back(*job);
    engine_.arbiter_.schedule(*this);
    return job;
}

Step CopyQueue::serve() noexcept {
    const bool copied = lead_segment() || assist_segment() || take_over_segment();
    if (reap() || copied)
        return Step::worked;
    return led_ == 0 && assisting_.empty() && flushes_.empty() ? Step::idle : Step::blocked;
}

// The cost of a copy grows with its pieces as well as its bytes, so finely cut data gets fewer.
std::size_t CopyQueue::share_of_turn(const CopyJob& job, std::size_t budget) const noexcept {
    const std::size_t pieces = std::max(job.ends.local.pieces, job.ends.remote.pieces());
    if (pieces == 0)
        return budget;
    const std::size_t average = std::clamp<std::size_t>(job.ends.local.length / pieces, 1, budget);
    return std::min(budget, average * engine_.limits_.max_iov);
}

bool CopyQueue::lead_segment() noexcept {
    if (leading_.empty())
        return false;
    Jobs batched;
    const Direction direction = leading_.front().direction;
    engine_.batch_.begin(space_, direction);
    for (std::size_t budget = engine_.limits_.segment_size;
         budget > 0 && next_goes(leading_, direction);) {
        CopyJob& job = leading_.front();
        batched.push_back(job);
        if (job.state.look().withdrawn)
            continue;
        const std::size_t size = std::min(job.todo.size(), share_of_turn(job, budget));
        engine_.batch_.add(job.ends, {job.todo.start, job.todo.start + size});
        job.todo.start += size;
        budget = job.todo.empty() ? budget - size : 0;
    }
    const uct::Status status = engine_.batch_.end();

    while (CopyJob* job = batched.first()) {
        job->status = job->state.look().withdrawn ? UCS_ERR_CANCELED : status;
        if (job->status != UCS_OK && job->assisted)
            job->state.close();
        if (job->status == UCS_OK && !job->todo.empty())
            leading_.push_front(*job);
        else
            (job->assisted ? settling_ : ended_).push_back(*job);
    }
    return true;
}

bool CopyQueue::assist_segment() noexcept {
    if (assisting_.empty())
        return false;
    Jobs batched;
    const Direction direction = assisting_.front().direction;
    engine_.batch_.begin(space_, direction);
    for (std::size_t budget = engine_.limits_.segment_size;
         budget > 0 && next_goes(assisting_, direction);) {
        CopyJob& job = assisting_.front();
        const Extent extent = job.state.claim_to_assist(share_of_turn(job, budget));
        if (extent.empty()) {
            discard(job);
            continue;
        }
        batched.push_back(job);
        engine_.batch_.add(job.ends, extent);
        job.todo = {extent.end, job.ends.local.length};
        budget = job.todo.empty() ? budget - std::min(budget, extent.size()) : 0;
    }
    if (batched.empty())
        return false;
    const bool succeeded = engine_.batch_.end() == UCS_OK;

    while (CopyJob* job = batched.first()) {
        job->state.end_assistance(succeeded);
        if (succeeded && !job->todo.empty())
            assisting_.push_front(*job);
        else
            discard(*job);
    }
    return true;
}

bool CopyQueue::take_over_segment() noexcept {
    for (CopyJob& job : settling_) {
        job.todo = job.state.claim_to_lead(engine_.limits_.segment_size);
        if (!job.todo.empty()) {
            leading_.push_back(job);
            return lead_segment();
        }
    }
    return false;
}

bool CopyQueue::reap() noexcept {
    // The peer assists in the order of our copies, so the first one that is unsettled ends the
    // scan.
    while (CopyJob* job = settling_.first()) {
        const CopyState::Snapshot state = job->state.look();
        if (state.claimable || state.being_assisted)
            break;
        if (state.withdrawn)
            job->status = UCS_ERR_CANCELED;
        if (state.has_hole && job->status == UCS_OK) {
            job->assisted = false;
            job->todo = {CopyState::midpoint(job->ends.local.length), job->ends.local.length};
            leading_.push_back(*job);
        } else {
            ended_.push_back(*job);
        }
    }

    bool completed = false;
    for (; !ended_.empty(); completed = true)
        complete(ended_.front(), ended_.front().status);
    for (; !flushes_.empty() && flushes_.front().copies_ahead == 0; completed = true)
        complete(flushes_.front(), UCS_OK);
    return completed;
}

void CopyQueue::complete(CopyJob& job, uct::Status status) noexcept {
    uct::Completion& completion = *job.completion;
    discard(job);
    completion.notify(completion, status);
}

void CopyQueue::discard(CopyJob& job) noexcept {
    if (job.role == CopyJob::Role::lead) {
        --led_;
        for (CopyJob& flush : flushes_)
            flush.copies_ahead -= flush.serial > job.serial ? 1 : 0;
    }
    job.unlink();
    engine_.jobs_.destroy(job);
}

void CopyQueue::stop_assistance(CopyJob& job) noexcept {
    if (!job.assisted)
        return;
    job.state.close();
    while (job.state.look().being_assisted && space_.alive())
        ::sched_yield();
}

} // namespace weft::local
