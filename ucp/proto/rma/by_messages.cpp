#include "ucp/proto/rma/by_messages.hpp"

#include "ucp/datatype/layout.hpp"
#include "ucp/proto/rma/fence.hpp"
#include "ucp/proto/rma/stripes.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// A get's cursor counts the bytes that have come. Unless they are striped, they come in order.
bool is_awaited(const Access& get, const wire::Got& header, std::size_t size) noexcept {
    const Cursor& data = get.data();
    return size <= data.remaining() &&
           (get.order() == Order::off_lane ? header.offset <= data.length() - size
                                           : header.offset == data.offset());
}

} // namespace

void ByMessages::start(Request& request, const Description& what) noexcept {
    Peer& peer = *request.peer;
    auto& access = request.start<ByMessages>(what);
    if (what.is_put() && what.is_contiguous() && suits_message_rails(request)) {
        // Resolving a fence takes a round trip, which only a second rail repays.
        if (state_of(peer).fenced && Rails(peer.lane.paths, peer.lane.channel()).all().size() > 1)
            resolve_fence(request);
        access.may_stripe_ = !state_of(peer).fenced;
    }
    peer.queues.push_message(request);
}

bool ByMessages::advance() noexcept {
    if (!std::exchange(started_, true)) {
        trace("messages");
        // A write is ordered by the channel alone, and what fetches is not.
        if (!what().is_put() && data().length() != 0)
            loosen(Order::unordered);
        if (what().is_get() && what().is_contiguous() && suits_message_rails(request())) {
            loosen(Order::off_lane);
            // The target may not know this worker's address.
            peer().lane.paths.open_rails();
        }
    }
    return what().is_put() ? put() : what().is_listed ? ask_for_list() : ask();
}

bool ByMessages::put() noexcept {
    const Fragment fragment = what().is_listed                ? put_list()
                              : what().remote_type != nullptr ? put_strided()
                                                              : put_contiguous();
    if (fragment == Fragment::no_room)
        return false;
    state_of(peer()).count_sent();
    peer().lane.wake_peer();
    if (fragment == Fragment::empty) {
        finish(data().explain_failure());
    } else if (data().remaining() == 0) {
        peer().lane.traffic().add(1, 0);
        finish(UCS_OK);
    }
    return true;
}

Fragment ByMessages::put_contiguous() noexcept {
    PeerState& state = state_of(peer());
    const wire::Put header{what().region, what().address + data().offset()};
    const Rails::Stripe stripe =
        may_stripe_ && state.may_send_stripe() ? next_stripe(request()) : Rails::Stripe{};
    if (stripe.rail == nullptr)
        return send_fragment(request(), header);
    if (stripe.rail->channel == &peer().lane.channel())
        return send_stripe(stripe, header, data()) != 0 ? Fragment::sent : Fragment::no_room;
    const std::size_t size =
        send_stripe(stripe, wire::PutStripe{header.region, header.address}, data());
    if (size == 0)
        return Fragment::no_room;
    state.striped_out += size;
    state.last_stripe = state.sent + 1; // The caller counts this message.
    return Fragment::sent;
}

Fragment ByMessages::put_strided() noexcept {
    const Layout layout = remote_layout();
    const ucs::Bytes encoded = layout.encoded();
    const Plan& plan = *request().attachment.plan;
    const std::size_t room =
        std::min({data().remaining(), plan.attributes.max_payload - encoded.size(),
                  plan.fragment_for(data().length(), data().least_fragment())});
    const wire::PutStrided header{what().region, what().address, data().offset(), encoded.size()};
    return send_packed(request(), header, encoded, room);
}

wire::Piece ByMessages::piece_at(std::size_t offset) noexcept {
    const std::span<std::byte> run = remote_walker_.run_at(remote_list(), offset);
    return {ucs::address_of(run.data()), run.size()};
}

Fragment ByMessages::put_list() noexcept {
    Lane& lane = peer().lane;
    Cursor& local = data();
    const std::size_t before = local.offset();
    const std::size_t most = local.remaining() + local.region().pieces * sizeof(wire::Piece);
    const std::size_t room = std::min(most, request().attachment.plan->attributes.max_payload);
    if (local.remaining() > room)
        lane.expect_more();
    const bool sent = lane.try_send(wire::PutList{what().region}, room, [&](std::byte* payload) {
        std::size_t size = 0;
        while (local.remaining() != 0 && room - size > sizeof(wire::Piece)) {
            wire::Piece piece = piece_at(local.offset());
            piece.length = std::min(piece.length, room - size - sizeof piece);
            std::memcpy(payload + size, &piece, sizeof piece);
            size += sizeof piece + local.pack(payload + size + sizeof piece, piece.length);
        }
        return size;
    });
    lane.traffic().add(0, local.offset() - before);
    return sent ? Fragment::sent : Fragment::no_room;
}

// The cursor counts the bytes that have come, which may begin before the last question has gone.
bool ByMessages::ask_for_list() noexcept {
    Lane& lane = peer().lane;
    const std::size_t room = std::min(data().region().pieces * sizeof(wire::Piece),
                                      request().attachment.plan->attributes.max_payload);
    const auto fill = [&](std::byte* payload) {
        std::size_t size = 0;
        for (; asked_ != data().length() && room - size >= sizeof(wire::Piece);
             size += sizeof(wire::Piece)) {
            const wire::Piece piece = piece_at(asked_);
            std::memcpy(payload + size, &piece, sizeof piece);
            asked_ += piece.length;
        }
        return size;
    };
    if (!peer().ensure_id(request()) ||
        !lane.try_send(wire::GetList{what().region, request().attachment.id, asked_}, room, fill))
        return false;
    lane.wake_peer();
    if (asked_ == data().length()) {
        lane.traffic().add(1, 0);
        request().leave_queue();
    }
    return true;
}

bool ByMessages::ask() noexcept {
    const bool fetches = data().length() != 0;
    if ((fetches && !peer().ensure_id(request())) || !send_question())
        return false;
    peer().lane.traffic().add(1, 0);
    request().leave_queue();
    if (!fetches) {
        state_of(peer()).count_sent();
        finish(UCS_OK);
    }
    return true;
}

bool ByMessages::send_question() noexcept {
    Lane& lane = peer().lane;
    const ucs::SlotId id = request().attachment.id;
    if (what().is_atomic())
        return lane.try_send(wire::Atomic{what().region, what().address, id, what().atomic});
    if (what().remote_type == nullptr)
        return lane.try_send(wire::Get{what().region, what().address, id, data().length(),
                                       order() == Order::off_lane ? 1U : 0U});
    const Layout layout = remote_layout();
    if (!lane.try_send_copy(wire::GetStrided{what().region, what().address, id}, layout.encoded()))
        return false;
    lane.wake_peer();
    return true;
}

void on_got(Peer& peer, const wire::Got& header, ucs::Bytes payload) noexcept {
    const auto* get = peer.find<Access>(header.receive);
    if (get == nullptr)
        return;
    if (!is_awaited(*get, header, payload.size()))
        return peer.condemn(UCS_ERR_IO_ERROR, "it sent data outside a get");
    Cursor& data = get->data();
    const std::size_t arrived = data.offset() + payload.size();
    data.seek(header.offset);
    const Status status = data.unpack(payload);
    if (status == UCS_OK)
        data.seek(arrived);
    if (status != UCS_OK || data.remaining() == 0)
        peer.finish(get->request(), status);
}

uct::Slice place_for(Peer& peer, const wire::Got& header, std::size_t size) noexcept {
    const auto* get = peer.find<Access>(header.receive);
    return get != nullptr && is_awaited(*get, header, size) ? get->data().at(header.offset, size)
                                                            : uct::Slice{};
}

void on_placed(Peer& peer, const wire::Got& header, std::size_t size) noexcept {
    Request& request = peer.find<Access>(header.receive)->request();
    request.data.skip(size);
    if (request.data.remaining() == 0)
        peer.finish(request, UCS_OK);
}

void on_fetched(Peer& peer, const wire::Fetched& header) noexcept {
    const auto* atomic = peer.find<Access>(header.receive);
    if (atomic == nullptr)
        return;
    if (!atomic->what().is_atomic())
        return peer.condemn(UCS_ERR_IO_ERROR, "it answered an atomic that was never sent");
    Cursor& result = atomic->data();
    peer.finish(atomic->request(),
                result.unpack(ucs::bytes_of(header.value).first(result.remaining())));
}

void on_refused(Peer& peer, const wire::Refused& header) noexcept {
    const auto* access = peer.find<Access>(header.receive);
    if (access == nullptr)
        return;
    WEFT_LOG(error,
             "{} refused a get or an atomic: it has unmapped that memory, or the key is another "
             "worker's",
             peer.describe());
    peer.finish(access->request(), UCS_ERR_INVALID_ADDR);
}

} // namespace weft::ucp::rma
