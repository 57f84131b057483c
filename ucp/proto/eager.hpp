#pragma once

#include "ucp/peer/peer.hpp"
#include "ucp/proto/packed_fragment.hpp"

/// Eager messages of more than one fragment, for tagged and active messages alike.
namespace weft::ucp::eager {

/// Whether the rest of a request's data goes to the transport from where it lies.
inline bool is_gathered(const Request& request) noexcept {
    const uct::Attributes& lane = request.transfer.plan->lane;
    return lane.gathers && !request.data.is_packed() && request.data.remaining() > lane.max_payload;
}

/// Sends `header`, `prefix` and up to `capacity` next bytes of data that is not contiguous. False
/// if there is no room. If the datatype fails, no data goes out and `stuck` is set.
template <wire::Header Header>
bool send_packed(Request& request, const Header& header, ucs::Bytes prefix, std::size_t capacity,
                 bool& stuck) noexcept {
    Peer& peer = *request.peer;
    std::size_t packed = 0;
    if (request.data.calls_client()) {
        const std::optional<ucs::Bytes> payload = pack_fragment(request, prefix, capacity);
        if (!payload || !peer.try_send_copy(header, *payload))
            return false;
        packed = payload->size() - prefix.size();
        request.data.skip(packed);
        drop_packed(request);
    } else if (!peer.try_send(header, prefix.size() + capacity, [&](std::byte* payload) {
                   packed = request.data.pack(std::ranges::copy(prefix, payload).out, capacity);
                   return prefix.size() + packed;
               })) {
        return false;
    }
    peer.traffic->add(0, packed);
    stuck = packed == 0 && capacity != 0;
    return true;
}

/// Sends the next fragment of a request's data behind `header`. False if there is no room. If the
/// datatype fails, the fragment goes out empty and `stuck` is set.
template <wire::Header Header>
bool send_fragment(Request& request, const Header& header, bool& stuck) noexcept {
    Cursor& data = request.data;
    std::size_t capacity =
        std::min(data.remaining(),
                 request.transfer.plan->fragment_for(data.length(), data.least_fragment()));
    if (is_gathered(request)) {
        if constexpr (wire::Divisible<Header>)
            return request.peer->try_send_from(header, data);
        // A first fragment then only announces the rest, and leaves in the same packet.
        request.peer->expect_more();
        capacity = 0;
    } else if (request.transfer.plan->lane.durability == uct::Durability::when_acknowledged &&
               capacity < data.remaining()) {
        // A fragment is of no use before the last one, and a device takes several for one call.
        request.peer->expect_more();
    }
    if (data.contiguous()) {
        if (!request.peer->try_send_copy(header, data.next_bytes(capacity)))
            return false;
        data.skip(capacity);
        request.peer->traffic->add(0, capacity);
        return true;
    }
    return send_packed(request, header, {}, capacity, stuck);
}

/// Ends a send whose datatype packed nothing.
void fail_stuck(Request& request) noexcept;

/// Takes a send over once a fragment has gone, and sees it to its end.
void send_rest(Request& request, bool stuck) noexcept;

/// Ends the message in assembly, if any, with an error.
void abort_assembly(Peer& peer, Status status) noexcept;

/// Throws `std::bad_alloc`, and then has changed nothing.
void on_more(Peer& peer, const wire::More& header, ucs::Bytes payload);
uct::Slice place_for(Peer& peer, const wire::More& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::More& header, std::size_t size) noexcept;

} // namespace weft::ucp::eager
