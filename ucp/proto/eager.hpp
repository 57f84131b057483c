#pragma once

#include "ucp/peer.hpp"

/// Eager messages of more than one fragment, for tagged and active messages alike.
namespace weft::ucp::eager {

/// Sends the next fragment of a request's data behind `header`. False if there is no room. If the
/// datatype fails, the fragment goes out empty and `stuck` is set.
template <wire::Header Header>
bool send_fragment(Request& request, const Header& header, bool& stuck) noexcept {
    Cursor& data = request.data;
    const std::size_t capacity = std::min(
        data.remaining(), request.transfer.plan->fragment_for(data.length(), data.is_generic()));
    return request.peer->try_send(header, capacity, [&](std::byte* payload) {
        const std::size_t packed = data.pack(payload, capacity);
        request.peer->traffic->add(0, packed);
        stuck = packed == 0 && capacity != 0;
        return packed;
    });
}

/// Ends a send whose generic datatype packed nothing.
void fail_stuck(Request& request) noexcept;

/// Takes a send over once a fragment has gone, and sees it to its end.
void send_rest(Request& request, bool stuck) noexcept;

/// Ends the message in assembly, if any, with an error.
void abort_assembly(Peer& peer, Status status) noexcept;

/// Throws `std::bad_alloc`, and then has changed nothing.
void on_more(Peer& peer, const wire::More& header, ucs::Bytes payload);

} // namespace weft::ucp::eager
