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

} // namespace

CopyEngine::CopyEngine(const CopyLimits& limits, std::span<StateWord> own_states)
    : limits_(limits), states_(own_states),
      jobs_(ucs::PoolLimits{limits.pool_grow, limits.pool_limit}), batch_(limits.max_iov) {}

CopyQueue::~CopyQueue() {
    for (Jobs* jobs : {&reading_, &settling_, &ended_, &writing_, &flushes_}) {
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
    // A write job for this window stays queued. It can claim nothing, so it touches nothing.
    const WindowFields fields = fields_of(window);
    CopyState::withdraw(engine_.states_[fields.state_index], fields.ticket);
    engine_.states_.give_back(fields.state_index);
}

uct::Window CopyQueue::describe(const uct::Region& target) const noexcept {
    return window_over(target, 0, 0);
}

uct::Status CopyQueue::read(const uct::Window& source, const uct::Region& target,
                            std::size_t offset, Sharing sharing,
                            uct::Completion& completion) noexcept {
    const WindowFields fields = fields_of(source);
    if (fields.state_index >= peer_states_.size() || target.length > CopyState::max_length)
        return UCS_ERR_INVALID_PARAM;
    CopyJob* job = start(CopyJob::Role::read, reading_, &completion);
    if (job == nullptr)
        return uct::busy;
    job->assisted = sharing == Sharing::assisted;
    job->state = CopyState(peer_states_[fields.state_index], fields.ticket, target.length);
    job->ends = {target, {}, RemoteRegion(fields.base, fields.pieces)};
    job->todo = {offset, job->assisted ? CopyState::midpoint(target.length) : target.length};
    ++reads_;
    return uct::posted;
}

void CopyQueue::assist(const uct::Window& window, const uct::Region& source,
                       const uct::Window& target) noexcept {
    CopyJob* job = space_.refused() ? nullptr : start(CopyJob::Role::write, writing_, nullptr);
    if (job == nullptr)
        return;
    const WindowFields own = fields_of(window);
    const WindowFields theirs = fields_of(target);
    job->state = CopyState(engine_.states_[own.state_index], own.ticket, source.length);
    job->ends = {source, {}, RemoteRegion(theirs.base, theirs.pieces)};
}

uct::Status CopyQueue::flush(uct::Completion& completion) noexcept {
    if (reads_ == 0)
        return uct::done;
    CopyJob* job = start(CopyJob::Role::flush, flushes_, &completion);
    if (job == nullptr)
        return uct::busy;
    job->reads_ahead = reads_;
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
    const bool copied = read_segment() || write_segment() || take_over_segment();
    if (reap() || copied)
        return Step::worked;
    return reads_ == 0 && writing_.empty() && flushes_.empty() ? Step::idle : Step::blocked;
}

// The cost of a copy grows with its pieces as well as its bytes, so finely cut data gets fewer.
std::size_t CopyQueue::share_of_turn(const CopyJob& job, std::size_t budget) const noexcept {
    const std::size_t pieces = std::max(job.ends.local.pieces, job.ends.remote.pieces());
    if (pieces == 0)
        return budget;
    const std::size_t average = std::clamp<std::size_t>(job.ends.local.length / pieces, 1, budget);
    return std::min(budget, average * engine_.limits_.max_iov);
}

bool CopyQueue::read_segment() noexcept {
    if (reading_.empty())
        return false;
    Jobs batched;
    engine_.batch_.begin(space_, Direction::read);
    for (std::size_t budget = engine_.limits_.segment_size; budget > 0 && !reading_.empty();) {
        CopyJob& job = reading_.front();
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
            reading_.push_front(*job);
        else
            (job->assisted ? settling_ : ended_).push_back(*job);
    }
    return true;
}

bool CopyQueue::write_segment() noexcept {
    Jobs batched;
    engine_.batch_.begin(space_, Direction::write);
    for (std::size_t budget = engine_.limits_.segment_size; budget > 0 && !writing_.empty();) {
        CopyJob& job = writing_.front();
        const Extent extent = job.state.claim_to_write(share_of_turn(job, budget));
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
        job->state.end_write(succeeded);
        if (succeeded && !job->todo.empty())
            writing_.push_front(*job);
        else
            discard(*job);
    }
    return true;
}

bool CopyQueue::take_over_segment() noexcept {
    for (CopyJob& job : settling_) {
        job.todo = job.state.claim_to_read(engine_.limits_.segment_size);
        if (!job.todo.empty()) {
            reading_.push_back(job);
            return read_segment();
        }
    }
    return false;
}

bool CopyQueue::reap() noexcept {
    // The peer assists in the order of our reads, so the first one that is unsettled ends the scan.
    while (CopyJob* job = settling_.first()) {
        const CopyState::Snapshot state = job->state.look();
        if (state.claimable || state.being_written)
            break;
        if (state.withdrawn)
            job->status = UCS_ERR_CANCELED;
        if (state.has_hole && job->status == UCS_OK) {
            job->assisted = false;
            job->todo = {CopyState::midpoint(job->ends.local.length), job->ends.local.length};
            reading_.push_back(*job);
        } else {
            ended_.push_back(*job);
        }
    }

    bool completed = false;
    for (; !ended_.empty(); completed = true)
        complete(ended_.front(), ended_.front().status);
    for (; !flushes_.empty() && flushes_.front().reads_ahead == 0; completed = true)
        complete(flushes_.front(), UCS_OK);
    return completed;
}

void CopyQueue::complete(CopyJob& job, uct::Status status) noexcept {
    uct::Completion& completion = *job.completion;
    discard(job);
    completion.notify(completion, status);
}

void CopyQueue::discard(CopyJob& job) noexcept {
    if (job.role == CopyJob::Role::read) {
        --reads_;
        for (CopyJob& flush : flushes_)
            flush.reads_ahead -= flush.serial > job.serial ? 1 : 0;
    }
    job.unlink();
    engine_.jobs_.destroy(job);
}

void CopyQueue::stop_assistance(CopyJob& job) noexcept {
    if (!job.assisted)
        return;
    job.state.close();
    while (job.state.look().being_written && space_.alive())
        ::sched_yield();
}

} // namespace weft::local
