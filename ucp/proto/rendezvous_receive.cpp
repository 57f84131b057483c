#include "ucp/proto/eager.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/proto/striped_read.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rendezvous {

namespace {

enum class Sharing : bool { alone, assisted };

// A polling sender answers in about a microsecond. One that is silent for this long is doing
// something else.
constexpr ucs::Duration patience = std::chrono::microseconds(50);

// After that, this many transfers don't wait for it at all.
constexpr unsigned transfers_presumed_away = 4;

void tell_done(Request& request) noexcept {
    request.peer->send_control(wire::Done{request.transfer.remote_id, UCS_OK});
}

void on_read_end(uct::Completion& completion, Status status) noexcept {
    auto& request = static_cast<Request&>(completion);
    request.transfer.posted = false;
    if (status == UCS_OK) {
        request.peer->rendezvous.bulk_traffic->add(1, request.data.remaining());
        succeed(request);
    } else if (status == UCS_ERR_CANCELED) {
        request.peer->finish(request, UCS_ERR_CONNECTION_RESET);
    } else {
        request.transfer.readable = false;
        accept(request);
    }
}

/// Starts reading what is missing. False if the transport has no room for that now.
bool read(Request& request, Sharing sharing) noexcept {
    Peer& peer = *request.peer;
    Transfer& transfer = request.transfer;
    uct::RemoteAccess& bulk = *peer.channel().remote_access();
    const uct::Region& target = request.data.region();
    request.notify = on_read_end;
    if ((sharing == Sharing::assisted
             ? bulk.assistance()->lead_read(transfer.window, target, request)
             : bulk.read(transfer.window, target, request.data.offset(), request)) != uct::posted)
        return false;
    WEFT_LOG(data, "reading {} bytes from {} by {}{}", request.data.remaining(), peer.describe(),
             peer.plan().lane.bulk, sharing == Sharing::assisted ? ", with its help" : "");
    transfer.posted = true;
    request.leave_queue();
    peer.unname(request);
    if (sharing == Sharing::assisted)
        peer.send_control(wire::Invite{transfer.remote_id, bulk.assistance()->describe(target)});
    return true;
}

bool can_read(Peer& peer, const Cursor& data, const wire::Offer& offer) noexcept {
    // A window means something only on the channel that it came through.
    if ((offer.flags & wire::Offer::has_window) == 0 || !peer.plan().bulk || data.is_packed() ||
        !peer.paths.has_one_lane() || peer.plan().lane.copier == uct::Copier::device)
        return false;
    const uct::RemoteAccess* bulk = peer.channel().remote_access();
    return bulk != nullptr && bulk->usable();
}

/// How to read a readable offer; nothing if fragments would be faster.
std::optional<Sharing> choose_read(Peer& peer, const Cursor& data,
                                   const wire::Offer& offer) noexcept {
    const Plan& plan = peer.plan();
    const bool scattered =
        (offer.flags & wire::Offer::scattered) != 0 || is_scattered(data.region());
    const bool assisted =
        plan.assist && !peer.guarded && (offer.flags & wire::Offer::may_assist) != 0;
    const Sharing sharing = assisted ? Sharing::assisted : Sharing::alone;
    if (plan.scheme != Scheme::automatic || plan.lane.bulk_from == 0)
        return sharing;
    if (scattered)
        return std::nullopt;
    // Fragments need both sides running at once, and one that is sending too would copy twice.
    if (peer.worker().crowded() || peer.worker().open_offers != 0)
        return sharing;
    // One side's single copy is slower than two pipelined copies, but both sides' is faster, once
    // the data outgrows the cache or there are enough transfers to hide the start of each.
    if (assisted && (offer.flags & wire::Offer::push_is_faster) == 0 &&
        !has_short_pieces(data.region()) &&
        (offer.length >= plan.lane.bulk_from || (offer.flags & wire::Offer::queued) != 0))
        return sharing;
    if (peer.rendezvous.presumed_away == 0)
        return std::nullopt;
    --peer.rendezvous.presumed_away;
    return sharing;
}

bool fits(const Request& request, const wire::Data& header, std::size_t size) noexcept {
    const Cursor& data = request.data;
    if (!request.transfer.any_order)
        return header.offset == data.offset() && size <= data.remaining();
    return size <= request.transfer.missing && header.offset <= data.length() - size;
}

/// The cursor is behind `size` bytes that have come.
void count_data(Request& request, std::size_t size) noexcept {
    Transfer& transfer = request.transfer;
    ++request.peer->rendezvous.fragments_received;
    if ((transfer.any_order ? transfer.missing -= size : request.data.remaining()) == 0)
        succeed(request);
}

// The new name makes earlier fragments stale.
bool try_accept(Request& request) noexcept {
    Peer& peer = *request.peer;
    Transfer& transfer = request.transfer;
    if (!peer.name(request))
        return false;
    request.leave_queue();
    WEFT_LOG(data, "receiving {} bytes from {} as {} fragments", request.data.remaining(),
             peer.describe(), peer.plan().lane.transport);
    transfer.any_order = eager::is_gathered(request) && !transfer.readable;
    peer.send_control(
        wire::Accept{transfer.remote_id, transfer.id, request.data.offset(), transfer.any_order});
    if (transfer.any_order) {
        transfer.missing = request.data.remaining();
        // The sender may not know our address, if we are its client.
        peer.paths.open_rails();
    }
    if (transfer.readable) {
        transfer.silence = {};
        peer.worker().watched.push_back(request);
    }
    return true;
}

} // namespace

void succeed(Request& request) noexcept {
    if (request.transfer.owes_done)
        tell_done(request);
    request.peer->finish(request, UCS_OK);
}

void accept(Request& request) noexcept {
    if (try_accept(request))
        return;
    request.transfer.advance = try_accept;
    request.peer->queue_data(request);
}

void receive(Request& request, Peer& peer, const wire::Offer& offer) noexcept {
    request.info.length = offer.length;
    if (!peer.attach(request))
        return;
    Transfer& transfer = request.transfer;
    transfer.remote_id = offer.send;
    transfer.abandon = tell_done;
    if (offer.length > request.data.length()) {
        peer.finish(request, request.truncated());
        return;
    }
    request.data.shorten(offer.length);
    transfer.owes_done = offer.length == 0 || (offer.flags & wire::Offer::has_window) != 0;
    if (offer.length == 0) {
        succeed(request);
        return;
    }

    transfer.window = offer.window;
    if (read_in_stripes(request, offer))
        return;
    transfer.readable = can_read(peer, request.data, offer);
    const std::optional<Sharing> sharing =
        transfer.readable ? choose_read(peer, request.data, offer) : std::nullopt;
    if (!sharing || !read(request, *sharing))
        accept(request);
}

void decline(Peer& peer, const wire::Offer& offer, Status status) noexcept {
    peer.send_control(wire::Done{offer.send, status});
}

void on_data(Peer& peer, const wire::Data& header, ucs::Bytes payload) noexcept {
    Request* request = peer.find(header.receive, false);
    if (request == nullptr)
        return;
    if (!fits(*request, header, payload.size())) {
        peer.condemn(UCS_ERR_IO_ERROR, "it sent data outside the message");
        return;
    }
    request->data.seek(header.offset);
    if (const Status status = request->data.unpack(payload); status != UCS_OK)
        peer.finish(*request, status);
    else
        count_data(*request, payload.size());
}

uct::Slice place_for(Peer& peer, const wire::Data& header, std::size_t size) noexcept {
    Request* request = peer.find(header.receive, false);
    if (request == nullptr || !fits(*request, header, size))
        return {};
    return request->data.at(header.offset, size);
}

void on_placed(Peer& peer, const wire::Data& header, std::size_t size) noexcept {
    Request& request = *peer.find(header.receive, false);
    request.data.seek(header.offset + size);
    count_data(request, size);
}

void on_revoke(Peer& peer, const wire::Revoke& header) noexcept {
    const Status status = wire::status_from(header.status);
    Request* request = peer.find(header.receive, false);
    if (request == nullptr)
        return;
    if (request->transfer.one_sided)
        WEFT_LOG(error,
                 "{} refused a get or an atomic: it has unmapped that memory, or the key is "
                 "another worker's",
                 peer.describe());
    peer.finish(*request, status != UCS_OK ? status : UCS_ERR_IO_ERROR);
}

void watch(Watched& watched, ucs::Time polled_at) noexcept {
    Request& request = watched.front();
    watched.push_back(request);
    Peer& peer = *request.peer;
    auto& silence = request.transfer.silence;
    if (silence.since == 0 || silence.fragments != peer.rendezvous.fragments_received) {
        silence = {ucs::now().time_since_epoch().count(), peer.rendezvous.fragments_received};
        return;
    }
    if (polled_at - ucs::Time(ucs::Duration(silence.since)) < patience || peer.status() != UCS_OK)
        return;
    if (read(request, Sharing::alone))
        peer.rendezvous.presumed_away = transfers_presumed_away;
}

} // namespace weft::ucp::rendezvous
