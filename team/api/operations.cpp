// A team's operations, and their completions.

#include "team/api/call.hpp"
#include "ucs/profile/profile.hpp"

using namespace weft;
using team::Buffer, team::WorkRequest, team::Team, team::with_team;

namespace {

Buffer bytes_at(const void* base, size_t size) noexcept {
    return {const_cast<void*>(base), size};
}

ucs_status_t post_work(const char* function, weft_team_h team, const WorkRequest& work,
                       weft_how_t* how, weft_completion_t* result = nullptr) noexcept {
    return with_team(function, team,
                     [&](Team& self) { return self.transfers.post(work, how, result); });
}

ucs_status_t post_at(const char* function, weft_team_h team, WorkRequest work, size_t offset,
                     weft_how_t* how) noexcept {
    return with_team(function, team, [&](Team& self) {
        work.place = self.regions.at(work.place, offset, work.buffer.count);
        return self.transfers.post(work, how);
    });
}

ucs_status_t post_entries(const char* function, weft_team_h team, weft_entry_t* entries,
                          size_t count, weft_how_t* how,
                          const std::function<WorkRequest(const weft_entry_t&)>& work_of) noexcept {
    WEFT_PROFILE(call, "team operation on many", 0);
    return with_team(function, team, [&](Team& self) {
        if (count != 0)
            ucs::require(entries, "entries");
        return self.transfers.post_many({entries, count}, how, work_of);
    });
}

auto with_parts(WorkRequest::Kind kind) noexcept {
    return [kind](const weft_entry_t& entry) {
        return WorkRequest{
            kind, entry.member,
            entry.part_count == 1 && entry.parts != nullptr
                ? bytes_at(entry.parts->buffer, entry.parts->length)
                : Buffer{const_cast<ucp_dt_iov_t*>(entry.parts), entry.part_count, true},
            entry.place};
    };
}

template <class Body>
ucs_status_t with_batch(const char* function, weft_pending_h pending, Body&& body) noexcept {
    if (pending == nullptr)
        return team::api_call(function, [] { ucs::require(nullptr, "pending"); });
    auto& batch = *reinterpret_cast<team::Batch*>(pending);
    return with_team(function, reinterpret_cast<weft_team_h>(&batch.team),
                     [&](Team& self) { return body(self, batch); });
}

} // namespace

WEFT_API ucs_status_t weft_team_put(weft_team_h team, weft_member_t member, void* target,
                                    const void* source, size_t size, weft_how_t* how) {
    WEFT_PROFILE(call, "team put", size);
    return post_work(__func__, team,
                     {WorkRequest::Kind::put, member, bytes_at(source, size), target}, how);
}

WEFT_API ucs_status_t weft_team_get(weft_team_h team, weft_member_t member, void* target,
                                    const void* source, size_t size, weft_how_t* how) {
    WEFT_PROFILE(call, "team get", size);
    return post_work(__func__, team,
                     {WorkRequest::Kind::get, member, bytes_at(target, size), source}, how);
}

WEFT_API ucs_status_t weft_team_put_at(weft_team_h team, weft_member_t member, void* base,
                                       size_t offset, const void* source, size_t size,
                                       weft_how_t* how) {
    WEFT_PROFILE(call, "team put", size);
    return post_at(__func__, team, {WorkRequest::Kind::put, member, bytes_at(source, size), base},
                   offset, how);
}

WEFT_API ucs_status_t weft_team_get_at(weft_team_h team, weft_member_t member, void* target,
                                       const void* base, size_t offset, size_t size,
                                       weft_how_t* how) {
    WEFT_PROFILE(call, "team get", size);
    return post_at(__func__, team, {WorkRequest::Kind::get, member, bytes_at(target, size), base},
                   offset, how);
}

WEFT_API ucs_status_t weft_team_atomic(weft_team_h team, weft_member_t member, void* word,
                                       size_t size, ucp_atomic_op_t op, uint64_t value,
                                       uint64_t expected, void* old, weft_how_t* how) {
    WEFT_PROFILE(call, "team atomic", size);
    const weft_atomic_t atomic{op, static_cast<std::uint32_t>(std::min<size_t>(size, UINT32_MAX)),
                               value, expected, old};
    return post_work(
        __func__, team,
        {WorkRequest::Kind::atomic, member, bytes_at(old, size), nullptr, word, atomic}, how);
}

WEFT_API ucs_status_t weft_team_put_signal(weft_team_h team, weft_member_t member, void* target,
                                           const void* source, size_t size, uint64_t* signal,
                                           weft_signal_op_t op, uint64_t value, weft_how_t* how) {
    WEFT_PROFILE(call, "team put", size);
    const ucp_atomic_op_t opcode = op == WEFT_SIGNAL_SET   ? UCP_ATOMIC_OP_SWAP
                                   : op == WEFT_SIGNAL_ADD ? UCP_ATOMIC_OP_ADD
                                                           : UCP_ATOMIC_OP_LAST;
    const weft_atomic_t atomic{
        .op = opcode, .size = sizeof *signal, .value = value, .flags = WEFT_ATOMIC_FENCED};
    return post_work(
        __func__, team,
        {WorkRequest::Kind::put, member, bytes_at(source, size), target, signal, atomic}, how);
}

WEFT_API ucs_status_t weft_team_wait_signal(weft_team_h team, weft_member_t from,
                                            const uint64_t* signal, uint64_t value) {
    WEFT_PROFILE(call, "team wait", 0);
    return with_team(__func__, team,
                     [&](Team& self) { return self.transfers.wait_signal(from, signal, value); });
}

WEFT_API ucs_status_t weft_team_send(weft_team_h team, weft_member_t member, const void* source,
                                     size_t size, weft_how_t* how) {
    WEFT_PROFILE(call, "team send", size);
    return post_work(__func__, team, {WorkRequest::Kind::send, member, bytes_at(source, size)},
                     how);
}

WEFT_API ucs_status_t weft_team_receive(weft_team_h team, weft_member_t member, void* target,
                                        size_t capacity, weft_completion_t* received,
                                        weft_how_t* how) {
    WEFT_PROFILE(call, "team receive", capacity);
    return post_work(__func__, team,
                     {WorkRequest::Kind::receive, member, bytes_at(target, capacity)}, how,
                     received);
}

// It polls, so that a loop of puts and flushes through mapped memory hears of a death.
WEFT_API ucs_status_t weft_team_flush(weft_team_h team, weft_member_t member) {
    WEFT_PROFILE(call, "team flush", 0);
    return with_team(__func__, team, [&](Team& self) {
        self.poll();
        if (member == WEFT_ALL_MEMBERS)
            return self.transfers.flush(self.roster.members());
        const std::shared_ptr<team::Member>& one = self.roster.get(member);
        return one->is_lost() ? one->status : self.transfers.flush({&one, 1});
    });
}

WEFT_API ucs_status_t weft_team_wait_counted(weft_team_h team) {
    WEFT_PROFILE(call, "team wait", 0);
    return with_team(__func__, team, [](Team& self) { return self.batches.wait_counted(); });
}

WEFT_API unsigned weft_team_progress(weft_team_h team) {
    unsigned events = 0;
    with_team(__func__, team, [&](Team& self) {
        events = self.poll();
        self.yield_if_contended();
    });
    return events;
}

WEFT_API ucs_status_t weft_team_scatter_send(weft_team_h team, weft_entry_t* entries, size_t count,
                                             weft_how_t* how) {
    return post_entries(__func__, team, entries, count, how, with_parts(WorkRequest::Kind::send));
}

WEFT_API ucs_status_t weft_team_scatter_write(weft_team_h team, weft_entry_t* entries, size_t count,
                                              weft_how_t* how) {
    return post_entries(__func__, team, entries, count, how, with_parts(WorkRequest::Kind::put));
}

WEFT_API ucs_status_t weft_team_gather_receive(weft_team_h team, weft_entry_t* entries,
                                               size_t count, weft_how_t* how) {
    return post_entries(__func__, team, entries, count, how,
                        with_parts(WorkRequest::Kind::receive));
}

WEFT_API ucs_status_t weft_team_gather_read(weft_team_h team, weft_entry_t* entries, size_t count,
                                            weft_how_t* how) {
    return post_entries(__func__, team, entries, count, how, with_parts(WorkRequest::Kind::get));
}

WEFT_API ucs_status_t weft_team_multicast(weft_team_h team, weft_entry_t* entries, size_t count,
                                          const void* source, size_t size, weft_how_t* how) {
    const Buffer buffer = bytes_at(source, size);
    return post_entries(__func__, team, entries, count, how, [&buffer](const weft_entry_t& entry) {
        return WorkRequest{entry.place != nullptr ? WorkRequest::Kind::put
                                                  : WorkRequest::Kind::send,
                           entry.member, buffer, entry.place};
    });
}

WEFT_API ucs_status_t weft_pending_test(weft_pending_h pending, size_t entry,
                                        weft_completion_t* completion) {
    return with_batch(__func__, pending, [&](Team& self, team::Batch& batch) {
        return self.batches.await(batch, entry, false, completion);
    });
}

WEFT_API ucs_status_t weft_pending_wait(weft_pending_h pending, size_t entry,
                                        weft_completion_t* completion) {
    WEFT_PROFILE(call, "team wait", 0);
    return with_batch(__func__, pending, [&](Team& self, team::Batch& batch) {
        return self.batches.await(batch, entry, true, completion);
    });
}

WEFT_API void weft_pending_free(weft_pending_h pending) {
    if (pending != nullptr)
        with_batch(__func__, pending, [](Team& self, team::Batch& batch) {
            self.transfers.cancel_receives(batch);
            self.batches.release(batch);
        });
}

WEFT_API ucs_status_t weft_team_next_completion(weft_team_h team, double seconds,
                                                weft_completion_t* completion) {
    return with_team(__func__, team, [&](Team& self) {
        ucs::require(completion, "completion");
        constexpr double for_ever = 1e9;
        const ucs::Time deadline = seconds >= 0 && seconds < for_ever
                                       ? ucs::now() + std::chrono::ceil<ucs::Duration>(
                                                          std::chrono::duration<double>(seconds))
                                       : ucs::never;
        const std::optional<weft_completion_t> next = self.batches.next_completion(deadline);
        if (next)
            *completion = *next;
        return next ? UCS_OK : UCS_ERR_TIMED_OUT;
    });
}
