#include "team/batches.hpp"

#include "team/team.hpp"

#include <cassert>

namespace weft::team {

Batch& Batches::open(const weft_how_t* how, std::size_t count) {
    const weft_mode_t mode = how != nullptr ? how->mode : WEFT_BLOCKING;
    if (spare_.empty())
        spare_.push_back(all_.emplace_back(team_));
    Batch& batch = spare_.front();
    batch.ended.clear();
    batch.ended.reserve(count);
    if (batch.transfers.size() < count)
        batch.transfers.resize(count);
    if (mode == WEFT_QUEUED)
        queue_.promise(count);

    assert(batch.state == Batch::State::spare);
    batch.unlink();
    batch.mode = mode;
    batch.state = Batch::State::held;
    batch.count = count;
    batch.given = 0;
    batch.first_failure = nullptr;
    counted_ += mode == WEFT_COUNTED ? count : 0;
    for (std::size_t i = 0; i < count; ++i) {
        batch.transfers[i].batch = &batch;
        batch.transfers[i].requests = 1;
        batch.transfers[i].error = UCS_OK;
        batch.transfers[i].result = {.status = UCS_INPROGRESS};
    }
    return batch;
}

void Batches::end(Operation& transfer, Status status) noexcept {
    Batch& batch = *transfer.batch;
    assert(batch.state != Batch::State::spare && transfer.result.status == UCS_INPROGRESS);
    transfer.result.status = status;
    batch.ended.push_back(&transfer);
    if (status != UCS_OK && batch.first_failure == nullptr)
        batch.first_failure = &transfer;
    if (batch.mode == WEFT_COUNTED) {
        --counted_;
        counted_error_ = counted_error_ != UCS_OK ? counted_error_ : status;
    } else if (batch.mode == WEFT_QUEUED) {
        queue_.push(transfer.result);
        queue_grew_.notify_one();
    }
    recycle_if_done(batch);
}

void Batches::recycle_if_done(Batch& batch) noexcept {
    if (batch.state != Batch::State::released || !batch.has_ended())
        return;
    batch.state = Batch::State::spare;
    spare_.push_front(batch);
}

void Batches::release(Batch& batch) noexcept {
    assert(batch.state == Batch::State::held);
    batch.state = Batch::State::released;
    recycle_if_done(batch);
}

Status Batches::close(Batch& batch, weft_how_t* how, std::span<weft_entry_t> results) noexcept {
    // Not all work that is posted wakes a sleeper: a single copy just waits for progress.
    if (!batch.has_ended())
        team_.wake_thread();
    if (batch.mode == WEFT_REQUEST) {
        how->pending = reinterpret_cast<weft_pending_h>(&batch);
        return UCS_OK;
    }
    Status status = UCS_OK;
    if (batch.mode == WEFT_BLOCKING) {
        team_.wait_until(ucs::never, [&] { return batch.has_ended(); });
        for (std::size_t i = 0; i < results.size(); ++i)
            results[i].result = batch.transfers[i].result;
        status = batch.first_failure != nullptr ? batch.first_failure->result.status : UCS_OK;
    }
    release(batch);
    return status;
}

Status Batches::await(Batch& batch, std::size_t entry, bool wait, weft_completion_t* completion) {
    if (entry < WEFT_NEXT_ENTRY && entry >= batch.count)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "there is no entry {} among {}", entry,
                         batch.count);
    const auto ready = [&] {
        return batch.has_ended() ||
               (entry == WEFT_NEXT_ENTRY && batch.given < batch.ended.size()) ||
               (entry < batch.count && batch.transfers[entry].result.status != UCS_INPROGRESS);
    };
    if (wait) {
        team_.wait_until(ucs::never, ready);
    } else if (!ready()) {
        team_.poll();
        team_.yield_if_contended();
    }
    if (!ready())
        return UCS_INPROGRESS;

    const Operation* told = nullptr;
    if (entry == WEFT_NEXT_ENTRY && batch.given == batch.count)
        return UCS_ERR_NO_ELEM;
    if (entry == WEFT_NEXT_ENTRY)
        told = batch.ended[batch.given++];
    else if (entry != WEFT_ALL_ENTRIES)
        told = &batch.transfers[entry];
    else if (batch.count != 0)
        told = batch.first_failure != nullptr ? batch.first_failure : &batch.transfers.front();
    const weft_completion_t result = told != nullptr ? told->result : weft_completion_t{};
    if (completion != nullptr)
        *completion = result;
    return result.status;
}

Status Batches::wait_counted() noexcept {
    team_.wait_until(ucs::never, [&] { return counted_ == 0; });
    return std::exchange(counted_error_, UCS_OK);
}

std::optional<weft_completion_t> Batches::next_completion(ucs::Time deadline) noexcept {
    const auto has_one = [&] { return !queue_.empty(); };
    if (!team_.has_thread())
        team_.wait_until(deadline, has_one);
    else if (deadline == ucs::never)
        queue_grew_.wait(team_, has_one);
    else
        queue_grew_.wait_until(team_, deadline, has_one);
    return has_one() ? std::optional(queue_.pop()) : std::nullopt;
}

} // namespace weft::team
