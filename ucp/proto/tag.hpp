#pragma once

#include "ucp/endpoint.hpp"
#include "ucp/worker.hpp"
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
    if (!peer.channel().send(static_cast<uct::Kind>(wire::TagWhole::kind), tag, payload))
        [[unlikely]]
        return false;
    peer.credit.spend(length);
    peer.traffic->add(1, length);
    return true;
}

/// The same with no call, for a message that is then complete.
[[gnu::always_inline]] inline bool try_send_in_cell(Endpoint& endpoint, const Buffer& buffer,
                                                    std::uint64_t tag) noexcept {
    std::size_t length = 0;
    if (!endpoint.send_in_cell(wire::TagWhole{tag}, buffer, length)) [[unlikely]]
        return false;
    endpoint.peer().credit.spend(length);
    return true;
}

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer, std::uint64_t tag, Mode mode,
                      const Reporting& reporting) noexcept;

/// Gives a held message, which is on no matcher's list, to a receive, and destroys it.
void deliver(Worker& worker, Request& request, HeldMessage& message) noexcept;

ucs_status_ptr_t receive(Worker& worker, const Buffer& buffer, std::uint64_t tag,
                         std::uint64_t mask, const Reporting& reporting) noexcept;

/// Posts a receive of plain bytes, if no message is waiting and a request is at hand. Else null.
[[gnu::always_inline]] inline void* try_post(Worker& worker, const Buffer& buffer,
                                             std::uint64_t tag, std::uint64_t mask,
                                             const Reporting& reporting) noexcept {
    std::size_t length = 0;
    if (!worker.unexpected.empty() || !buffer.is_plain(length) ||
        !worker.requests.has_spare(reporting)) [[unlikely]]
        return nullptr;
    Request& request = *worker.requests.create(reporting);
    request.posting = false;
    request.data.open_plain(buffer.base, length);
    worker.posted.post(request, tag, mask);
    return request.client_handle();
}

/// With `remove`, no other receive can match the message, and it stays until it is received.
HeldMessage* probe(Worker& worker, std::uint64_t tag, std::uint64_t mask, bool remove) noexcept;

ucs_status_ptr_t receive_message(Worker& worker, const Buffer& buffer, HeldMessage& message,
                                 const Reporting& reporting) noexcept;

/// Drops the unexpected messages that have this tag, and tells their senders nothing.
void discard_unexpected(Worker& worker, std::uint64_t tag) noexcept;

/// Ends a receive that awaits its match.
void cancel(Worker& worker, Request& request) noexcept;

/// The usual case of `on_whole`, with nothing to call but the client: a short message for the
/// oldest receive. False if this is not that case.
[[gnu::always_inline]] inline bool try_deliver(Worker& worker, Peer& peer, std::uint64_t tag,
                                               ucs::Bytes payload) noexcept {
    Request* request = worker.posted.first_if_matched(tag);
    const std::int64_t owed = peer.incoming.owed + credit::cost_of(payload.size());
    if (request == nullptr || payload.size() > uct::max_doubled - sizeof tag ||
        !request->data.is_plain_with_room(payload.size()) || owed >= credit::batch ||
        ucs::is_slow_path_forced()) [[unlikely]]
        return false;
    peer.incoming.owed = owed;
    worker.posted.remove_from_line(*request);
    ucs::copy_short(request->data.region().base, payload.data(), payload.size());
    request->info.sender_tag = tag;
    request->info.length = payload.size();
    request->announce(UCS_OK);
    return true;
}

// The handlers throw `std::bad_alloc`, and then have changed nothing.

void on_whole(Peer& peer, const wire::TagWhole& header, ucs::Bytes payload);
void on_first(Peer& peer, const wire::TagFirst& header, ucs::Bytes payload);
void on_offer(Peer& peer, const wire::TagOffer& header);

} // namespace weft::ucp::tag
