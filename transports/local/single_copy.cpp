#include "transports/local/single_copy.hpp"

#include <sched.h>

#include <bit>

namespace weft::local {

namespace {

using Step = ucs::Arbiter::Step;

struct BufferFields {
    std::uint32_t state_index;
    std::uint32_t ticket;
    std::uint64_t base;
    std::uint64_t pieces;
};

BufferFields fields_of(const uct::RemoteBuffer& buffer) noexcept {
    return std::bit_cast<BufferFields>(buffer);
}

uct::RemoteBuffer describe_buffer(const uct::Region& region, std::uint32_t index,
                                  std::uint32_t ticket) noexcept {
    return std::bit_cast<uct::RemoteBuffer>(
        BufferFields{index, ticket, ucs::address_of(region.base), region.pieces});
}

CopyEnds ends_of(const uct::Region& local, const uct::RemoteBuffer& remote) noexcept {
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

std::optional<uct::RemoteBuffer> CopyQueue::expose(const uct::Region& source) noexcept {
    const std::optional<std::uint32_t> index =
        source.length <= CopyState::max_length ? engine_.states_.take() : std::nullopt;
    if (!index)
        return std::nullopt;
    return describe_buffer(source, *index, CopyState::open(engine_.states_[*index], source.length));
}

void CopyQueue::withdraw(const uct::RemoteBuffer& buffer) noexcept {
    // A job that assists for this buffer stays queued. It can claim nothing, so it touches nothing.
    const BufferFields fields = fields_of(buffer);
    CopyState::withdraw(engine_.states_[fields.state_index], fields.ticket);
    engine_.states_.give_back(fields.state_index);
}

uct::RemoteBuffer CopyQueue::describe(const uct::Region& target) const noexcept {
    return describe_buffer(target, 0, 0);
}

CopyState CopyQueue::own_state(const uct::RemoteBuffer& buffer, std::size_t length) const noexcept {
    const BufferFields fields = fields_of(buffer);
    return {engine_.states_[fields.state_index], fields.ticket, length};
}

std::optional<CopyState> CopyQueue::peer_state(const uct::RemoteBuffer& buffer,
                                               std::size_t length) const noexcept {
    const BufferFields fields = fields_of(buffer);
    if (fields.state_index >= peer_states_.size() || length > CopyState::max_length)
        return std::nullopt;
    return CopyState(peer_states_[fields.state_index], fields.ticket, length);
}

uct::Status CopyQueue::read(const uct::RemoteBuffer& source, const uct::Region& target,
                            std::size_t offset, uct::Completion& completion) noexcept {
    const std::optional<CopyState> state = peer_state(source, target.length);
    return state ? lead(Direction::read, *state, ends_of(target, source), offset, false, completion)
                 : UCS_ERR_INVALID_PARAM;
}

uct::Status CopyQueue::lead_read(const uct::RemoteBuffer& source, const uct::Region& target,
                                 uct::Completion& completion) noexcept {
    const std::optional<CopyState> state = peer_state(source, target.length);
    return state ? lead(Direction::read, *state, ends_of(target, source), 0, true, completion)
                 : UCS_ERR_INVALID_PARAM;
}

void CopyQueue::assist_read(const uct::RemoteBuffer& own, const uct::Region& source,
                            const uct::RemoteBuffer& target) noexcept {
    help(Direction::write, own_state(own, source.length), ends_of(source, target));
}

uct::Status CopyQueue::transfer(Direction direction, const uct::Region& local,
                                std::uint64_t address, Grant /*grant*/,
                                uct::Completion& completion) noexcept {
    return copy_alone(direction, {local, {}, RemoteRegion(address, 0)}, completion);
}

uct::Status CopyQueue::transfer_list(Direction direction, const uct::Region& local,
                                     const uct::Region& remote,
                                     uct::Completion& completion) noexcept {
    return copy_alone(direction, {local, {}, RemoteRegion(remote)}, completion);
}

// A short copy is done inside the call. A longer one takes turns with other work.
uct::Status CopyQueue::copy_alone(Direction direction, CopyEnds ends,
                                  uct::Completion& completion) noexcept {
    if (ends.local.length >= least_shared_transfer)
        return lead(direction, CopyState(), std::move(ends), 0, false, completion);
    engine_.batch_.begin(space_, direction);
    engine_.batch_.add(ends, {0, ends.local.length});
    return engine_.batch_.end();
}

uct::Status CopyQueue::lead_transfer(Direction direction, const uct::Region& local,
                                     std::uint64_t address, const uct::RemoteBuffer& own,
                                     uct::Completion& completion) noexcept {
    return lead(direction, own_state(own, local.length), {local, {}, RemoteRegion(address, 0)}, 0,
                true, completion);
}

void CopyQueue::assist_transfer(Direction direction, const uct::Region& local,
                                const uct::RemoteBuffer& remote) noexcept {
    if (const std::optional<CopyState> state = peer_state(remote, local.length))
        help(direction, *state, ends_of(local, remote));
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
