#include "team/transfers.hpp"

#include "team/team.hpp"
#include "ucs/log.hpp"

#include <cassert>

namespace weft::team {

namespace {

using WorkKind = WorkRequest::Kind;

constexpr std::size_t largest_injection = 4 * ucs::KiB;

constexpr ucp_request_param_t only_at_once{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

std::size_t length_of(const Buffer& buffer) noexcept {
    if (!buffer.is_iov)
        return buffer.count;
    std::size_t length = 0;
    for (const ucp_dt_iov_t& part :
         std::span(static_cast<ucp_dt_iov_t*>(buffer.base), buffer.count))
        if (__builtin_add_overflow(length, part.length, &length))
            return SIZE_MAX;
    return length;
}

/// UCP's limit on a header is the payload that every transport carries in one message.
std::size_t inject_size_of(ucp_worker_h worker) {
    ucp_worker_attr_t attributes{.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    check(ucp_worker_query(worker, &attributes));
    return std::min(attributes.max_am_header, largest_injection);
}

/// Ends one of a transfer's UCP operations, and with the last of them the transfer.
void end_transfer(Operation& transfer, Status status) noexcept {
    assert(transfer.requests > 0);
    if (transfer.error == UCS_OK)
        transfer.error = status;
    if (--transfer.requests != 0)
        return;
    transfer.unlink();
    transfer.batch->team.batches.end(transfer, transfer.error);
}

ucp_request_param_t reporting_to(Operation& transfer, const Buffer& buffer = {}) noexcept {
    const ucp_send_nbx_callback_t on_end = [](void* request, Status status, void* argument) {
        ucp_request_free(request);
        end_transfer(*static_cast<Operation*>(argument), status);
    };
    ucp_request_param_t param; // UCP reads only the fields that the mask names
    param.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_DATATYPE;
    param.cb.send = on_end;
    param.user_data = &transfer;
    param.datatype = buffer.is_iov ? ucp_dt_make_iov() : ucp_dt_make_contig(1);
    return param;
}

/// Ends a UCP operation that has no request, and so no callback.
void follow(Operation& transfer, ucs_status_ptr_t posted) noexcept {
    if (!UCS_PTR_IS_PTR(posted))
        end_transfer(transfer, UCS_PTR_RAW_STATUS(posted));
}

void end_receive(Operation& transfer, Status status, const ucp_tag_recv_info_t& info) noexcept {
    transfer.receive = nullptr;
    // A cancelled receive has no sender, and names the member that it was cancelled for.
    if (transfer.error == UCS_OK) {
        transfer.result.member = static_cast<weft_member_t>(info.sender_tag);
        transfer.result.length = info.length;
    }
    end_transfer(transfer, status);
}

[[gnu::always_inline]] inline ucs_status_ptr_t copy(ucp_ep_h endpoint, WorkKind kind,
                                                    const Buffer& buffer, const Target& place,
                                                    const ucp_request_param_t& param) noexcept {
    return kind == WorkKind::put
               ? ucp_put_nbx(endpoint, buffer.base, buffer.count, place.address, place.key, &param)
               : ucp_get_nbx(endpoint, buffer.base, buffer.count, place.address, place.key, &param);
}

void check_mode(weft_how_t* how) {
    if (how == nullptr)
        return;
    how->pending = nullptr;
    unsigned mode = 0;
    std::memcpy(&mode, &how->mode, sizeof mode);
    if (mode > WEFT_QUEUED)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} is no mode; use one of weft_mode_t", mode);
}

} // namespace

Transfers::Transfers(Team& team) : team_(team), inject_size_(inject_size_of(team.worker())) {}

[[gnu::always_inline]] inline Transfers::Destination Transfers::route(const WorkRequest& work) {
    if (work.buffer.base == nullptr && work.buffer.count != 0 && work.kind != WorkKind::atomic)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "a buffer or a list of parts is a null pointer");
    if (work.kind == WorkKind::receive && work.member == WEFT_ANY_MEMBER)
        return {};
    Destination found{team_.roster.get(work.member).get(), {}, {}};
    if (work.kind == WorkKind::put || work.kind == WorkKind::get)
        if (const std::size_t length = length_of(work.buffer); length != 0)
            found.place = team_.regions.target(*found.member, work.place, length);
    if (work.atomic.size != 0 || work.kind == WorkKind::atomic) {
        const std::size_t size = work.atomic.size;
        if ((size != 4 && size != 8) || (ucs::address_of(work.word) & (size - 1)) != 0 ||
            work.atomic.op >= UCP_ATOMIC_OP_LAST)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "operation {} on {} bytes at {} is not possible; use one of the API's "
                             "on an aligned word of 4 or 8 bytes",
                             static_cast<unsigned>(work.atomic.op), size, work.word);
        found.word = team_.regions.target(*found.member, work.word, size);
    }
    return found;
}

/// Does a work request that needs only shared memory inside the call, with no batch and no copy of
/// its bytes. Gives `UCS_ERR_NO_RESOURCE` if it must be posted. A put whose signal can't follow at
/// once is then written a second time.
[[gnu::always_inline]] inline Status Transfers::try_at_once(const WorkRequest& work,
                                                            const Destination& route) noexcept {
    if (work.kind == WorkKind::receive || route.member->is_lost() || work.buffer.is_iov)
        return UCS_ERR_NO_RESOURCE;
    ucp_ep_h endpoint = route.member->endpoint;
    if (work.kind == WorkKind::send)
        return route.member->sends_in_place
                   ? UCS_PTR_RAW_STATUS(ucp_tag_send_nbx(endpoint, work.buffer.base,
                                                         work.buffer.count,
                                                         team_.roster.self().tag(), &only_at_once))
                   : UCS_ERR_NO_RESOURCE;

    const bool has_bytes = work.kind != WorkKind::atomic && work.buffer.count != 0;
    const bool has_atomic = work.atomic.size != 0;
    if ((has_bytes && !route.place.is_mapped) || (has_atomic && !route.word.is_mapped))
        return UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t result =
        has_bytes ? copy(endpoint, work.kind, work.buffer, route.place, only_at_once) : nullptr;
    if (result == nullptr && has_atomic)
        result = weft_atomic_nbx(endpoint, &work.atomic, route.word.address, route.word.key,
                                 &only_at_once);
    return UCS_PTR_RAW_STATUS(result);
}

/// Copies what the caller needn't keep after the call: a list of parts, and bytes to inject.
Buffer Transfers::keep(Operation& transfer, const WorkRequest& work) const {
    Buffer buffer = work.buffer;
    const ucp_dt_iov_t whole{buffer.base, buffer.count};
    const bool listed = buffer.is_iov;
    const std::span parts(listed ? static_cast<const ucp_dt_iov_t*>(buffer.base) : &whole,
                          listed ? buffer.count : 1);
    const auto is_readable = [](const ucp_dt_iov_t& part) {
        return part.length == 0 ||
               (part.buffer != nullptr && weft_is_host_memory(part.buffer) != 0);
    };
    if (transfer.batch->mode == WEFT_BLOCKING)
        return buffer;
    if ((work.kind == WorkKind::put || work.kind == WorkKind::send) &&
        transfer.result.length <= inject_size_ && std::ranges::all_of(parts, is_readable)) {
        transfer.injected.clear();
        for (const ucp_dt_iov_t& part : parts) {
            const auto* bytes = static_cast<const std::byte*>(part.buffer);
            transfer.injected.insert(transfer.injected.end(), bytes, bytes + part.length);
        }
        return {transfer.injected.data(), transfer.injected.size()};
    }
    if (listed) {
        transfer.parts.assign(parts.begin(), parts.end());
        buffer.base = transfer.parts.data();
    }
    return buffer;
}

void Transfers::start(Operation& transfer, const WorkRequest& work, const Destination& route) {
    transfer.result.length = length_of(work.buffer);
    if (const Status status = try_at_once(work, route); status != UCS_ERR_NO_RESOURCE)
        return end_transfer(transfer, status);
    const Buffer buffer = keep(transfer, work);
    if (work.kind == WorkKind::receive)
        return start_receive(transfer, buffer, route.member);
    if (route.member->is_lost())
        return end_transfer(transfer, route.member->status);

    ucp_ep_h endpoint = route.member->endpoint;
    const ucp_request_param_t param = reporting_to(transfer, buffer);
    if (work.kind == WorkKind::send)
        return follow(transfer, ucp_tag_send_nbx(endpoint, buffer.base, buffer.count,
                                                 team_.roster.self().tag(), &param));
    unflushed_.push_back(*route.member);
    route.member->accesses.push_back(transfer);
    const auto post_atomic = [&] {
        return weft_atomic_nbx(endpoint, &work.atomic, route.word.address, route.word.key, &param);
    };
    if (work.kind == WorkKind::atomic)
        return follow(transfer, post_atomic());
    ucs_status_ptr_t posted = copy(endpoint, work.kind, buffer, route.place, param);
    if (work.atomic.size != 0 && !UCS_PTR_IS_ERR(posted)) {
        ++transfer.requests;
        follow(transfer, post_atomic());
    }
    follow(transfer, posted);
}

void Transfers::start_receive(Operation& transfer, const Buffer& buffer, Member* from) noexcept {
    ucp_tag_recv_info_t info{transfer.result.member, 0};
    ucp_request_param_t param = reporting_to(transfer, buffer);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &info;
    param.cb.recv = [](void* request, Status status, const ucp_tag_recv_info_t* received,
                       void* argument) {
        end_receive(*static_cast<Operation*>(argument), status, *received);
        ucp_request_free(request);
    };
    ucs_status_ptr_t posted = ucp_tag_recv_nbx(
        team_.worker(), buffer.base, buffer.count, from != nullptr ? from->tag() : 0,
        from != nullptr ? UINT64_MAX : collective_tag_bit, &param);
    if (!UCS_PTR_IS_PTR(posted))
        return end_receive(transfer, UCS_PTR_RAW_STATUS(posted), info);
    transfer.receive = posted;
    (from != nullptr ? from->receives : receives_from_any_).push_back(transfer);
    if (const Member* lost = from != nullptr ? from : team_.roster.any_lost();
        lost && lost->is_lost())
        cancel(transfer, lost->status, lost->id);
}

// UCP ends a receive inside `ucp_request_cancel`, unless a message has matched it. Such a receive
// goes on, and gets its result from the message.
void Transfers::cancel(Operation& receive, Status status, weft_member_t blamed) noexcept {
    if (receive.receive == nullptr)
        return;
    receive.unlink();
    receive.error = status;
    receive.result.member = blamed;
    receive.result.length = 0;
    ucp_request_cancel(team_.worker(), receive.receive);
    if (receive.receive != nullptr)
        receive.error = UCS_OK;
}

void Transfers::cancel_receives(Batch& batch) noexcept {
    for (std::size_t i = 0; i < batch.count; ++i)
        cancel(batch.transfers[i], UCS_ERR_CANCELED, batch.transfers[i].result.member);
}

void Transfers::end_receives_from(Member& member) noexcept {
    while (Operation* receive = member.receives.first())
        cancel(*receive, member.status, member.id);
}

void Transfers::end_receives(Member& lost) noexcept {
    end_receives_from(lost);
    while (Operation* receive = receives_from_any_.first())
        cancel(*receive, lost.status, lost.id);
}

Status Transfers::post(const WorkRequest& work, weft_how_t* how, weft_completion_t* result) {
    check_mode(how);
    team_.roster.check_notices();
    const Destination found = route(work);
    const bool unrecorded =
        how == nullptr || how->mode == WEFT_BLOCKING || how->mode == WEFT_COUNTED;
    const Status at_once = unrecorded ? try_at_once(work, found) : UCS_ERR_NO_RESOURCE;
    if (at_once == UCS_OK) [[likely]]
        return UCS_OK;

    if (found.place.key != nullptr || found.word.key != nullptr)
        team_.roster.poll_if_overdue();
    Batch& batch = team_.batches.open(how, 1);
    Operation& transfer = batch.transfers.front();
    transfer.result.id = how != nullptr ? how->id : 0;
    transfer.result.member = work.member;
    try {
        if (at_once == UCS_ERR_NO_RESOURCE)
            start(transfer, work, found);
        else
            end_transfer(transfer, at_once);
    } catch (const std::bad_alloc&) {
        end_transfer(transfer, UCS_ERR_NO_MEMORY);
    }
    weft_entry_t only{};
    const bool blocking = batch.mode == WEFT_BLOCKING;
    const Status status = team_.batches.close(batch, how, {&only, 1});
    if (result != nullptr && blocking)
        *result = only.result;
    return status;
}

Status Transfers::post_many(std::span<weft_entry_t> entries, weft_how_t* how,
                            const std::function<WorkRequest(const weft_entry_t&)>& work_of) {
    check_mode(how);
    team_.roster.check_notices();
    team_.roster.poll_if_overdue();
    Batch& batch = team_.batches.open(how, entries.size());
    bool explained = false;
    for (std::size_t i = 0; i < entries.size(); ++i) {
        Operation& transfer = batch.transfers[i];
        transfer.result.id = entries[i].id;
        transfer.result.member = entries[i].member;
        try {
            const WorkRequest work = work_of(entries[i]);
            start(transfer, work, route(work));
        } catch (const ucs::Error& error) {
            if (!std::exchange(explained, true))
                WEFT_LOG(error, "entry {} of {} is refused: {}", i, entries.size(), error.what());
            end_transfer(transfer, error.status());
        } catch (const std::bad_alloc&) {
            end_transfer(transfer, UCS_ERR_NO_MEMORY);
        }
    }
    return team_.batches.close(batch, how, entries);
}

Status Transfers::wait_signal(weft_member_t from, const std::uint64_t* signal,
                              std::uint64_t value) {
    const Roster& roster = team_.roster;
    const std::uintptr_t address = ucs::address_of(signal);
    if (!team_.regions.containing(address, sizeof *signal).is_on_host ||
        address % sizeof *signal != 0)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "a signal must be an aligned word in host memory");
    const std::shared_ptr<Member> sender = from != WEFT_ANY_MEMBER ? roster.get(from) : nullptr;
    Status status = UCS_OK;
    team_.wait_until(ucs::never, [&] {
        if (__atomic_load_n(signal, __ATOMIC_ACQUIRE) >= value)
            return true;
        if (const Member* suspect = sender ? sender.get() : roster.any_lost())
            status = suspect->status;
        return status != UCS_OK;
    });
    return status;
}

// A member leaves the list only once nothing is left to flush, since other threads rely on it too.
Status Transfers::flush(std::span<const std::shared_ptr<Member>> members) {
    // This completes the puts that were stores to mapped memory.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const auto is_wanted = [&](const Member& member) {
        return std::ranges::binary_search(members, member.id, {}, &Member::id);
    };
    std::size_t count = 0;
    for (Member* next = unflushed_.first(); next != nullptr;) {
        Member& member = *std::exchange(next, unflushed_.after(*next));
        if ((weft_ep_query_flags(member.endpoint) & WEFT_EP_UNFLUSHED) == 0)
            member.unlink();
        else
            count += is_wanted(member) ? 1 : 0;
    }
    if (count == 0)
        return UCS_OK;
    Batch& batch = team_.batches.open(nullptr, count);
    auto transfer = batch.transfers.begin();
    for (Member& member : unflushed_) {
        if (!is_wanted(member))
            continue;
        Operation& part = *transfer++;
        const ucp_request_param_t param = reporting_to(part);
        follow(part, member.is_lost() ? UCS_STATUS_PTR(member.status)
                                      : ucp_ep_flush_nbx(member.endpoint, &param));
    }
    return team_.batches.close(batch, nullptr);
}

} // namespace weft::team
