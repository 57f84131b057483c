#include "ucp/proto/eager.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/proto/tag.hpp"

namespace weft::ucp::tag {

namespace {

bool send_offer(Request& request) noexcept {
    if (!rendezvous::can_offer(request))
        return false;
    wire::TagOffer header{request.info.sender_tag, {}};
    if (!rendezvous::prepare_offer(request, header.offer) || !request.peer->try_send(header))
        return false;
    WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: rendezvous", header.tag, request.data.length(),
             request.peer->describe());
    rendezvous::offer_sent(request);
    return true;
}

/// The protocol is chosen only at the head of the queue, where the credit is known.
bool send_first(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    const std::size_t length = request.data.length();
    if (length >= transfer.plan->rendezvous_from || peer.credit.throttled()) {
        transfer.advance = send_offer;
        return send_offer(request);
    }
    if (peer.credit.exhausted())
        return false;
    if (transfer.awaits_done && transfer.id == ucs::SlotId::none && !peer.name(request))
        return false;

    bool stuck = false;
    if (!eager::send_fragment(request, wire::TagFirst{request.info.sender_tag, length, transfer.id},
                              stuck))
        return false;
    WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: eager", request.info.sender_tag, length,
             peer.describe());
    peer.credit.spend(length);
    peer.traffic->add(1, 0);
    eager::send_rest(request, stuck);
    return true;
}

} // namespace

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer, std::uint64_t tag, Mode mode,
                      const Reporting& reporting) noexcept {
    if (mode == Mode::standard && try_send(endpoint, buffer, tag, false)) {
        WEFT_LOG(data, "sent tag {:#x}, {} bytes, to {}: eager", tag, buffer.contiguous_length(),
                 endpoint.peer().describe());
        return endpoint.report_sent(reporting);
    }
    return endpoint.post_send(buffer, reporting, [&](Request& request) {
        request.info.sender_tag = tag;
        request.transfer.awaits_done = mode == Mode::synchronous;
        request.transfer.advance = send_first;
        endpoint.peer().queue_message(request);
    });
}

} // namespace weft::ucp::tag
