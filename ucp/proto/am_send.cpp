#include "ucp/proto/am.hpp"
#include "ucp/proto/eager.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

#include <cstdlib>

namespace weft::ucp::am {

namespace {

void trace(const Peer& peer, const wire::AmEnvelope& envelope, std::size_t length,
           const char* protocol) noexcept {
    WEFT_LOG(data, "sent active message {}, {} + {} bytes, to {}: {}", envelope.id,
             envelope.header_size, length, peer.describe(), protocol);
}

/// A client's endpoint learns its partner only after it has taken operations.
wire::AmEnvelope envelope_of(const Request& request) noexcept {
    wire::AmEnvelope envelope = request.transfer.am.envelope;
    if (envelope.reply_to != wire::AmEnvelope::no_reply)
        envelope.reply_to = request.transfer.partner + 1;
    return envelope;
}

/// Sends a header whose payload is the user's header.
template <class Header>
bool send_envelope(Request& request, const Header& header) noexcept {
    const std::size_t size = header.envelope.header_size;
    const bool sent = request.peer->try_send_copy(header, {request.transfer.am.header, size});
    if (sent) {
        request.transfer.am.header = nullptr;
        request.peer->traffic->add(0, size);
    }
    return sent;
}

bool send_first(Request& request) noexcept {
    const wire::AmFirst header{envelope_of(request), request.data.length()};
    if (header.length != 0)
        request.peer->expect_more();
    if (!send_envelope(request, header))
        return false;
    trace(*request.peer, header.envelope, header.length, "eager");
    request.peer->traffic->add(1, 0);
    eager::send_rest(request, false);
    return true;
}

bool send_offer(Request& request) noexcept {
    if (!rendezvous::can_offer(request))
        return false;
    wire::AmOffer header{envelope_of(request), {}};
    if (!rendezvous::prepare_offer(request, header.offer) || !send_envelope(request, header))
        return false;
    trace(*request.peer, header.envelope, header.offer.length, "rendezvous");
    rendezvous::offer_sent(request);
    return true;
}

bool try_send_whole(Endpoint& endpoint, const wire::AmEnvelope& envelope, ucs::Bytes user_header,
                    const Buffer& buffer) noexcept {
    std::size_t length = 0;
    if (!buffer.is_plain(length) || !endpoint.can_send_whole(length))
        return false;
    const std::size_t size = length + user_header.size();
    Peer& peer = endpoint.peer();
    const auto fill = [&](std::byte* payload) {
        ucs::copy(payload, buffer.base, length);
        ucs::copy(payload + length, user_header.data(), user_header.size());
        return size;
    };
    if (size > endpoint.plan().lane.max_payload)
        return false;
    const wire::AmWhole header{envelope};
    if (!(user_header.empty()
              ? peer.channel().send(static_cast<uct::Kind>(wire::AmWhole::kind),
                                    std::bit_cast<std::uint64_t>(header),
                                    {static_cast<const std::byte*>(buffer.base), length})
              : peer.send_now(header, size, fill)))
        return false;
    trace(peer, envelope, length, "eager");
    peer.traffic->add(1, size);
    return true;
}

void keep_header(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    const std::size_t size = transfer.am.envelope.header_size;
    transfer.am.header_copy = static_cast<std::byte*>(std::malloc(size));
    if (transfer.am.header_copy == nullptr) {
        WEFT_LOG(error, "out of memory for the header of an active message");
        request.peer->finish(request, UCS_ERR_NO_MEMORY);
        return;
    }
    transfer.copied_header = true;
    std::memcpy(transfer.am.header_copy, transfer.am.header, size);
    transfer.am.header = transfer.am.header_copy;
}

[[gnu::cold]] ucs_status_ptr_t refuse(const Outgoing& message, std::size_t max_header) noexcept {
    if (message.id > max_id)
        WEFT_LOG(error, "active message id {} is over the limit of {}", message.id, max_id);
    else if (message.header.size() > max_header)
        WEFT_LOG(error,
                 "an active message header of {} bytes is over the limit of {}; send the "
                 "rest as data",
                 message.header.size(), max_header);
    else
        WEFT_LOG(error, "an active message header of {} bytes is a null pointer",
                 message.header.size());
    return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

} // namespace

ucs_status_ptr_t send(Endpoint& endpoint, const Outgoing& message, const Buffer& buffer,
                      const Reporting& reporting) noexcept {
    Worker& worker = endpoint.worker();
    if (message.id > max_id || message.header.size() > worker.am.max_header ||
        (message.header.data() == nullptr && !message.header.empty())) [[unlikely]]
        return refuse(message, worker.am.max_header);
    const wire::AmEnvelope envelope{
        static_cast<std::uint16_t>(message.id), static_cast<std::uint16_t>(message.header.size()),
        message.wants_reply ? endpoint.partner() + 1 : wire::AmEnvelope::no_reply};
    if (message.protocol != Protocol::rendezvous &&
        try_send_whole(endpoint, envelope, message.header, buffer)) [[likely]]
        return endpoint.report_sent(reporting);

    return endpoint.post_send(buffer, reporting, [&](Request& request) {
        const bool offer = message.protocol == Protocol::automatic
                               ? request.data.length() >= endpoint.plan().rendezvous_from
                               : message.protocol == Protocol::rendezvous;
        request.transfer.am = {envelope, message.header.empty() ? nullptr : message.header.data()};
        request.transfer.advance = offer ? send_offer : send_first;
        endpoint.peer().queue_message(request);
        if (request.peer != nullptr && request.transfer.am.header != nullptr)
            keep_header(request);
    });
}

} // namespace weft::ucp::am
