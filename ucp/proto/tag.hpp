#pragma once

#include "ucp/endpoint.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

/// Tagged messages. The short paths are inline, so that a call into the library is one function.
namespace weft::ucp::tag {

enum class Mode : bool { standard, synchronous };

/// Sends a short plain message with no request, if there is room for it now.
[[gnu::always_inline]] inline bool try_send(Endpoint& endpoint, const Buffer& buffer,
                                            std::uint64_t tag) noexcept {
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !endpoint.can_send_whole(length)) [[unlikely]]
        return false;
    Peer& peer = endpoint.peer();
    const bool sent = peer.send_now(wire::TagWhole{tag}, length, [&](std::byte* payload) {
        ucs::copy(payload, buffer.base, length);
        return length;
    });
    if (!sent) [[unlikely]]
        return false;
    peer.credit.spend(length);
    peer.traffic->add(1, length);
    WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: eager", tag + 0, length + 0, peer.describe());
    return true;
}

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer, std::uint64_t tag, Mode mode,
                      const Reporting& reporting) noexcept;

/// Gives a held message, which is on no matcher's list, to a receive, and destroys it.
void deliver(Worker& worker, Request& request, HeldMessage& message) noexcept;

[[gnu::cold]] void fail_to_post(Request& request) noexcept;

[[gnu::always_inline]] inline ucs_status_ptr_t receive(Worker& worker, const Buffer& buffer,
                                                       std::uint64_t tag, std::uint64_t mask,
                                                       const Reporting& reporting) noexcept {
    HeldMessage* message = worker.unexpected.find(tag, mask);
    if (reporting.immediate_only && (message == nullptr || !message->complete())) [[unlikely]]
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return worker.requests.post(buffer, Cursor::Use::unpack, reporting, [&](Request& request) {
        if (message != nullptr) {
            worker.unexpected.remove(*message);
            deliver(worker, request, *message);
            return;
        }
        try {
            worker.posted.post(request, tag, mask);
        } catch (const std::bad_alloc&) {
            fail_to_post(request);
        }
    });
}

/// With `remove`, no other receive can match the message, and it stays until it is received.
HeldMessage* probe(Worker& worker, std::uint64_t tag, std::uint64_t mask, bool remove) noexcept;

ucs_status_ptr_t receive_probed(Worker& worker, const Buffer& buffer, HeldMessage& message,
                                const Reporting& reporting) noexcept;

/// Ends a receive that nothing has matched yet. Any other request goes on.
void cancel(Worker& worker, Request& request) noexcept;

/// Returns the credit that a peer is owed, or throttles it.
void settle_credit(Peer& peer) noexcept;

/// Lets throttled peers send eagerly again, if enough memory has been freed.
void lift_throttles(Worker& worker) noexcept;

inline void charge(Peer& peer, std::size_t length) noexcept {
    peer.incoming.owed += credit::cost_of(length);
    if (peer.incoming.owed >= credit::batch) [[unlikely]]
        settle_credit(peer);
}

// The handlers throw `std::bad_alloc`, and then have changed nothing.

void hold_whole(Worker& worker, std::uint64_t tag, ucs::Bytes payload);

[[gnu::always_inline]] inline void on_whole(Worker& worker, Peer& peer, wire::TagWhole header,
                                            ucs::Bytes payload) {
    WEFT_LOG(data, "got tag {:#x}, {} bytes, from {}: eager", header.tag + 0, payload.size(),
             peer.describe());
    if (Request* request = worker.posted.take(header.tag)) [[likely]]
        request->fill(payload);
    else
        hold_whole(worker, header.tag, payload);
    charge(peer, payload.size());
}

void on_first(Peer& peer, const wire::TagFirst& header, ucs::Bytes payload);
void on_offer(Peer& peer, const wire::TagOffer& header);

} // namespace weft::ucp::tag
