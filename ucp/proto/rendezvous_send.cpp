#include "ucp/proto/eager.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/proto/striped_read.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp::rendezvous {

namespace {

void tell_revoke(Request& request) noexcept {
    request.peer->send_control(wire::Revoke{request.transfer.remote_id, UCS_ERR_CONNECTION_RESET});
}

bool push_stripe(Request& request) noexcept {
    Cursor& data = request.data;
    const Paths::Stripe stripe = request.peer->paths.next_stripe(data.length(), data.offset() == 0);
    if (stripe.rail == nullptr)
        return false;
    uct::Channel& channel = *stripe.rail->channel;
    const std::size_t size =
        Peer::send_from(channel, *stripe.rail->traffic,
                        wire::Data{request.transfer.remote_id, data.offset()}, data, stripe.size);
    stripe.rail->load += static_cast<double>(size) / channel.attributes().bandwidth;
    return size != 0;
}

bool push(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    bool stuck = false;
    const wire::Data header{transfer.remote_id, request.data.offset()};
    if (!(transfer.any_order ? push_stripe(request) : eager::send_fragment(request, header, stuck)))
        return false;
    if (stuck) {
        eager::fail_stuck(request);
    } else if (request.data.remaining() == 0) {
        transfer.abandon = nullptr;
        // With a window open, the receiver may be reading instead of taking these fragments.
        if (transfer.exposed)
            request.leave_queue();
        else
            request.peer->finish_sent(request);
    }
    return true;
}

bool wants_window(const Request& request) noexcept {
    return !request.transfer.exposed && request.transfer.plan->bulk && !request.data.is_packed() &&
           request.data.length() != 0 && !request.peer->ending() &&
           request.peer->channel().remote_access() != nullptr;
}

} // namespace

bool can_offer(Request& request) noexcept {
    Peer& peer = *request.peer;
    if (!request.transfer.plan->lane.needs_handshake() || !uct::is_connecting(peer.channel()) ||
        !wants_window(request))
        return true;
    peer.connect_now();
    return false;
}

bool prepare_offer(Request& request, wire::Offer& offer) noexcept {
    Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    if (transfer.id == ucs::SlotId::none && !peer.name(request))
        return false;
    const Cursor& data = request.data;
    if (wants_window(request)) {
        if (const auto window = peer.channel().remote_access()->expose(data.region())) {
            transfer.window = *window;
            transfer.exposed = true;
        }
    }
    offer = {transfer.id, data.length(), 0, {}};
    if (transfer.exposed) {
        offer.window = transfer.window;
        offer.flags = wire::Offer::has_window |
                      (transfer.plan->assist ? wire::Offer::may_assist : 0) |
                      (peer.rendezvous.open_offers != 0 ? wire::Offer::queued : 0) |
                      (is_scattered(data.region()) ? wire::Offer::scattered : 0);
        if (has_short_pieces(data.region()) ||
            (peer.rendezvous.open_offers == 0 && data.length() >= transfer.plan->lane.bulk_from &&
             peer.channel().capabilities().shared_memory != nullptr &&
             peer.channel().capabilities().shared_memory->favours_messages()))
            offer.flags |= wire::Offer::push_is_faster;
        if (transfer.plan->lane.copier == uct::Copier::device && is_worth_striping(data))
            if (const Paths::Rails rails = peer.paths.rails_beside(peer.channel());
                rails.count > 1 || rails.more_to_come)
                offer.flags |= wire::Offer::has_rails;
    }
    return true;
}

void offer_sent(Request& request) noexcept {
    request.transfer.offered = true;
    ++request.peer->rendezvous.open_offers;
    ++request.peer->worker().open_offers;
    request.peer->traffic->add(1, 0);
    request.leave_queue();
    if (eager::is_gathered(request))
        request.peer->paths.open_rails();
}

void on_accept(Peer& peer, const wire::Accept& header) noexcept {
    Request* request = peer.find(header.send, true);
    if (request == nullptr) {
        peer.send_control(wire::Revoke{header.receive, UCS_ERR_CONNECTION_RESET});
        return;
    }
    Transfer& transfer = request->transfer;
    if (!transfer.offered || header.offset >= request->data.length() ||
        (!transfer.exposed && header.offset != request->data.offset())) {
        peer.condemn(UCS_ERR_IO_ERROR, "it asked for data that was not offered");
        return;
    }
    request->data.seek(header.offset);
    transfer.remote_id = header.receive;
    transfer.any_order = header.any_order != 0 && eager::is_gathered(*request);
    transfer.advance = push;
    transfer.abandon = tell_revoke;
    peer.queue_data(*request);
}

void on_invite(Peer& peer, const wire::Invite& header) noexcept {
    const Request* request = peer.find(header.send, true);
    if (request != nullptr && request->transfer.exposed && request->transfer.plan->assist)
        peer.channel().remote_access()->assistance()->assist_read(
            request->transfer.window, request->data.region(), header.target);
}

void on_done(Peer& peer, const wire::Done& header) noexcept {
    Request* request = peer.find(header.send, true);
    if (request == nullptr)
        return;
    Transfer& transfer = request->transfer;
    if (!transfer.offered && request->data.remaining() != 0) {
        // A synchronous eager send was matched by its first fragment, and has more to go.
        transfer.awaits_done = false;
        return;
    }
    transfer.abandon = nullptr;
    peer.finish(*request, wire::status_from(header.status));
}

} // namespace weft::ucp::rendezvous
