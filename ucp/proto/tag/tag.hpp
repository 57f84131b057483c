#pragma once

#include "ucp/core/endpoint.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/tag/state.hpp"
#include "ucs/log.hpp"

/// Tagged messages. The short paths are inline, so that a call into the library is one function.
namespace weft::ucp::tag {

enum class Mode : bool { standard, synchronous };

/// Sends a short plain message with no request, if there is room for it now. Unless it is to be
/// complete `at_once`, the caller goes on to `Endpoint::report_sent`.
[[gnu::always_inline]] inline bool try_send(Endpoint& endpoint, const Buffer& buffer,
                                            std::uint64_t tag, bool at_once) noexcept {
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !(at_once ? endpoint.can_send_at_once(length)
                                              : endpoint.can_send_whole(length))) [[unlikely]]
        return false;
    Peer& peer = endpoint.peer();
    const ucs::Bytes payload(static_cast<const std::byte*>(buffer.base), length);
    static_assert(sizeof(wire::TagWhole) == sizeof tag);
    if (!peer.lane.outlet().send(static_cast<uct::Kind>(wire::TagWhole::kind), tag, payload))
        [[unlikely]]
        return false;
    peer.send_credit.spend(length);
    peer.lane.traffic().add(1, length);
    return true;
}

/// The same with no call, for a message that is then complete.
[[gnu::always_inline]] inline bool try_send_in_cell(Endpoint& endpoint, ucs::Bytes payload,
                                                    std::uint64_t tag) noexcept {
    if (!endpoint.send_in_cell(wire::TagWhole{tag}, payload)) [[unlikely]]
        return false;
    endpoint.peer().send_credit.spend(payload.size());
    return true;
}

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer, std::uint64_t tag, Mode mode,
                      const Reporting& reporting) noexcept;

ucs_status_ptr_t receive(WorkerCore& worker, const Buffer& buffer, std::uint64_t tag,
                         std::uint64_t mask, const Reporting& reporting) noexcept;

/// Whether a receive can go to `post_plain`: no message is waiting, and a request is at hand.
[[gnu::always_inline]] inline bool can_post_plain(const WorkerCore& worker,
                                                  const Reporting& reporting) noexcept {
    return worker.state<WorkerState>().unexpected.empty() && worker.requests.has_spare(reporting);
}

/// Posts a receive of plain bytes, with no call.
[[gnu::always_inline]] inline Request& post_plain(WorkerCore& worker, std::span<std::byte> buffer,
                                                  std::uint64_t tag, std::uint64_t mask,
                                                  const Reporting& reporting) noexcept {
    Request& request = *worker.requests.create(reporting);
    request.posting = false;
    request.data.open_plain(buffer.data(), buffer.size());
    worker.state<WorkerState>().posted.post(request, tag, mask);
    return request;
}

/// With `remove`, no other receive can match the message, and it stays until it is received.
HeldMessage* probe(WorkerCore& worker, std::uint64_t tag, std::uint64_t mask, bool remove) noexcept;

ucs_status_ptr_t receive_message(WorkerCore& worker, const Buffer& buffer, HeldMessage& message,
                                 const Reporting& reporting) noexcept;

/// Drops the unexpected messages that have this tag, and tells their senders nothing.
void discard_unexpected(WorkerCore& worker, std::uint64_t tag) noexcept;

/// For a worker that is being destroyed: cancels its receives without running client code, and
/// drops its unexpected messages.
void shut_down(WorkerCore& worker) noexcept;

/// The usual case of `on_whole`, with nothing to call but the client: a short message for the
/// oldest receive. False if this is not that case.
[[gnu::always_inline]] inline bool try_deliver(WorkerCore& worker, Peer& peer, std::uint64_t tag,
                                               ucs::Bytes payload) noexcept {
    PostedReceives& posted = worker.state<WorkerState>().posted;
    Request* request = posted.first_if_matched(tag);
    const std::int64_t owed = peer.receive_credit.owed + credit::cost_of(payload.size());
    if (request == nullptr || payload.size() > uct::max_doubled - sizeof tag ||
        !request->data.is_plain_with_room(payload.size()) || owed >= credit::batch ||
        ucs::is_slow_path_forced()) [[unlikely]]
        return false;
    peer.receive_credit.owed = owed;
    posted.remove_from_line(*request);
    ucs::copy_short(request->data.region().base, payload.data(), payload.size());
    request->info.sender_tag = tag;
    request->info.length = payload.size();
    request->announce(UCS_OK);
    return true;
}

/// Whether a long message should stay in shared memory for one more poll. A peer that is
/// ahead sends its next message while this side is taking the last. The program is about to post
/// the receive for it, and holding it meanwhile would be a third copy.
inline bool is_early(WorkerCore& worker) noexcept {
    WorkerState& state = worker.state<WorkerState>();
    return std::exchange(state.has_matched_long, false) && state.posted.empty();
}

// The handlers throw `std::bad_alloc`, and then have changed nothing.

void on_whole(Peer& peer, const wire::TagWhole& header, ucs::Bytes payload);
void on_first(Peer& peer, const wire::TagFirst& header, ucs::Bytes payload);
void on_offer(Peer& peer, const wire::TagOffer& header);

} // namespace weft::ucp::tag
