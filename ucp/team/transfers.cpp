#include "ucp/team/transfers.hpp"

#include "ucp/proto/flush.hpp"
#include "ucp/proto/tag.hpp"
#include "ucp/team/team.hpp"

namespace weft::ucp::team {

namespace {

using OrderKind = Order::Kind;

constexpr std::size_t largest_injection = 4 * ucs::KiB;

std::size_t length_of(const Buffer& buffer) noexcept {
    std::size_t length = buffer.contiguous_length();
    if (buffer.datatype_class() == UCP_DATATYPE_IOV)
        for (const ucp_dt_iov_t& part :
             std::span(static_cast<ucp_dt_iov_t*>(buffer.base), buffer.count))
            if (__builtin_add_overflow(length, part.length, &length))
                return SIZE_MAX;
    return length;
}

void end_transfer(Operation& transfer, Status status) noexcept {
    const Status earlier = std::exchange(transfer.first_part, UCS_OK);
    if (std::exchange(transfer.has_two_parts, false))
        transfer.first_part = status;
    else
        transfer.batch->team.batches.end(transfer, earlier != UCS_OK ? earlier : status);
}

Reporting reporting_to(Operation& transfer) noexcept {
    const ucp_send_nbx_callback_t on_end = [](void* request, Status status, void* argument) {
        let_go(request);
        end_transfer(*static_cast<Operation*>(argument), status);
    };
    return {.callback = {Callback::Shape::send_nbx, on_end, &transfer}};
}

/// Ends a transfer, unless its callback will.
void follow(Operation& transfer, ucs_status_ptr_t posted) noexcept {
    if (!UCS_PTR_IS_PTR(posted))
        end_transfer(transfer, UCS_PTR_RAW_STATUS(posted));
}

void end_receive(Operation& transfer, Status status, const ucp_tag_recv_info_t& info) noexcept {
    transfer.result.member = static_cast<weft_member_t>(info.sender_tag);
    transfer.result.length = info.length;
    end_transfer(transfer, status);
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

Transfers::Transfers(Team& team) noexcept
    : team_(team), inject_size_(std::min(team.worker().ports.common_payload(), largest_injection)) {
}

[[gnu::always_inline]] inline Transfers::Destination Transfers::route(const Order& order) {
    if (order.buffer.base == nullptr && order.buffer.count != 0 && order.kind != OrderKind::atomic)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "a buffer or a list of parts is a null pointer");
    if (order.kind == OrderKind::receive && order.member == WEFT_ANY_MEMBER)
        return {};
    Destination found{team_.roster.get(order.member).get(), {}, {}};
    if (order.kind == OrderKind::put || order.kind == OrderKind::get)
        if (const std::size_t length = length_of(order.buffer); length != 0)
            found.place = team_.regions.target(*found.member, order.place, length);
    if (order.op.size != 0 || order.kind == OrderKind::atomic) {
        if (order.op.size < 4 || !order.op.fits(ucs::address_of(order.word)))
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "operation {} on {} bytes at {} is not possible; use one of the API's "
                             "on an aligned word of 4 or 8 bytes",
                             order.op.opcode, order.op.size, order.word);
        found.word = team_.regions.target(*found.member, order.word, order.op.size);
    }
    return found;
}

/// The protocol layer's short paths.
[[gnu::always_inline]] inline bool Transfers::try_at_once(const Order& order,
                                                          const Destination& route) noexcept {
    if (order.kind == OrderKind::receive || route.member->is_lost() || ucs::is_slow_path_forced())
        return false;
    Endpoint& endpoint = *route.member->endpoint;
    const Peer& peer = endpoint.peer();
    if (order.kind == OrderKind::send)
        return tag::try_send(endpoint, order.buffer, team_.roster.self().tag(), true);
    if (order.kind == OrderKind::atomic)
        return rma::try_atomic(peer, order.op, order.buffer.base, route.word);
    const auto direction =
        order.kind == OrderKind::put ? uct::Direction::write : uct::Direction::read;
    if (order.op.size == 0)
        return rma::try_copy(peer, direction, order.buffer, route.place);

    std::byte* word = route.word.key != nullptr && !route.word.key->extent.needs_device_for(8)
                          ? rma::reach(peer, route.word, order.op.size, remote_write)
                          : nullptr;
    if (word == nullptr ||
        (order.buffer.count != 0 && !rma::try_copy(peer, direction, order.buffer, route.place)))
        return false;
    // A store doesn't wait for the line, as an exchange would.
    if (order.op.opcode == UCP_ATOMIC_OP_SWAP)
        std::atomic_ref(*reinterpret_cast<std::uint64_t*>(word))
            .store(order.op.operand, std::memory_order_release);
    else
        order.op.apply(word);
    return true;
}

/// Copies what the caller needn't keep: a list of parts, and bytes that can be injected.
Buffer Transfers::keep(Operation& transfer, const Order& order) const {
    Buffer buffer = order.buffer;
    const ucp_dt_iov_t whole{buffer.base, buffer.count};
    const bool listed = buffer.datatype_class() == UCP_DATATYPE_IOV;
    const std::span parts(listed ? static_cast<const ucp_dt_iov_t*>(buffer.base) : &whole,
                          listed ? buffer.count : 1);
    const auto is_readable = [&](const ucp_dt_iov_t& part) {
        std::size_t length = 0;
        return Buffer{part.buffer, part.length, ucp_dt_make_contig(1), buffer.memory}.is_plain(
            length);
    };
    if (transfer.batch->mode == WEFT_BLOCKING)
        return buffer;
    if ((order.kind == OrderKind::put || order.kind == OrderKind::send) &&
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

void Transfers::start(Operation& transfer, const Order& order, const Destination& route) {
    transfer.result.length = length_of(order.buffer);
    if (try_at_once(order, route))
        return end_transfer(transfer, UCS_OK);
    const Buffer buffer = keep(transfer, order);
    if (order.kind == OrderKind::receive)
        return start_receive(transfer, buffer, route.member);
    if (route.member->is_lost())
        return end_transfer(transfer, route.member->status);

    Endpoint& endpoint = *route.member->endpoint;
    const Reporting reporting = reporting_to(transfer);
    if (order.kind == OrderKind::send)
        return follow(transfer, tag::send(endpoint, buffer, team_.roster.self().tag(),
                                          tag::Mode::standard, reporting));
    unflushed_.push_back(*route.member);
    if (order.kind == OrderKind::atomic)
        return follow(transfer,
                      rma::post_atomic(endpoint, order.op, buffer, route.word, reporting));
    ucs_status_ptr_t posted = rma::copy(
        endpoint, order.kind == OrderKind::put ? uct::Direction::write : uct::Direction::read,
        buffer, route.place, reporting);
    if (order.op.size != 0 && !UCS_PTR_IS_ERR(posted)) {
        transfer.has_two_parts = true;
        flush::fence(endpoint.peer());
        follow(transfer, rma::post_atomic(endpoint, order.op, {}, route.word, reporting));
    }
    follow(transfer, posted);
}

void Transfers::start_receive(Operation& transfer, const Buffer& buffer, Member* from) noexcept {
    const ucp_tag_recv_nbx_callback_t on_end = [](void* request, Status status,
                                                  const ucp_tag_recv_info_t* info, void* argument) {
        auto& received = *static_cast<Operation*>(argument);
        let_go(request);
        received.unlink();
        if (std::exchange(received.receive, nullptr) != nullptr)
            end_receive(received, status, *info);
    };
    ucp_tag_recv_info_t info{transfer.result.member, 0};
    ucs_status_ptr_t posted = tag::receive(
        team_.worker(), buffer, from != nullptr ? from->tag() : 0, from != nullptr ? UINT64_MAX : 0,
        {.callback = {Callback::Shape::tag_nbx, on_end, &transfer}, .tag_info = &info});
    if (!UCS_PTR_IS_PTR(posted))
        return end_receive(transfer, UCS_PTR_RAW_STATUS(posted), info);
    transfer.receive = &Request::from(posted);
    (from != nullptr ? from->receives : receives_from_any_).push_back(transfer);
    if (const Member* lost = from != nullptr ? from : team_.roster.any_lost();
        lost && lost->is_lost())
        cancel(transfer, lost->status, lost->id);
}

void Transfers::cancel(Operation& receive, Status status, weft_member_t blamed) noexcept {
    receive.unlink();
    if (receive.receive == nullptr || !receive.receive->awaits_match)
        return;
    tag::cancel(team_.worker(), *std::exchange(receive.receive, nullptr));
    end_receive(receive, status, {blamed, 0});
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

Status Transfers::post(const Order& order, weft_how_t* how, weft_completion_t* result) {
    check_mode(how);
    team_.roster.heed_notices();
    const Destination found = route(order);
    const bool unrecorded =
        how == nullptr || how->mode == WEFT_BLOCKING || how->mode == WEFT_COUNTED;
    if (unrecorded && try_at_once(order, found)) [[likely]]
        return UCS_OK;

    if (found.place.key != nullptr || found.word.key != nullptr)
        team_.roster.catch_up();
    Batch& batch = team_.batches.open(how, 1);
    Operation& transfer = batch.transfers.front();
    transfer.result.id = how != nullptr ? how->id : 0;
    transfer.result.member = order.member;
    try {
        start(transfer, order, found);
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
                            const std::function<Order(const weft_entry_t&)>& order_of) {
    check_mode(how);
    team_.roster.heed_notices();
    team_.roster.catch_up();
    Batch& batch = team_.batches.open(how, entries.size());
    bool explained = false;
    for (std::size_t i = 0; i < entries.size(); ++i) {
        Operation& transfer = batch.transfers[i];
        transfer.result.id = entries[i].id;
        transfer.result.member = entries[i].member;
        try {
            const Order order = order_of(entries[i]);
            start(transfer, order, route(order));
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
    const rma::Target own = team_.regions.target(roster.self(), signal, sizeof *signal);
    if (own.address % sizeof *signal != 0 || (own.key && own.key->extent.is_on_accelerator()))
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
    flush::drain_stores();
    const auto is_wanted = [&](const Member& member) {
        return std::ranges::binary_search(members, member.id, {}, &Member::id);
    };
    std::size_t count = 0;
    for (Member* next = unflushed_.first(); next != nullptr;) {
        Member& member = *std::exchange(next, unflushed_.after(*next));
        if (flush::is_flushed(member.endpoint->peer()))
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
        follow(part, member.is_lost() ? UCS_STATUS_PTR(member.status)
                                      : flush::endpoint(*member.endpoint, reporting_to(part)));
    }
    return team_.batches.close(batch, nullptr);
}

} // namespace weft::ucp::team
