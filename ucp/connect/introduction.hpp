#pragma once

#include "ucp/wire/messages.hpp"
#include "ucs/clock.hpp"

#include <array>

/// What a client and a listener say to each other:
///
/// 1. The client knocks. It gives nothing away, not even its worker's address.
/// 2. The server's application decides. Only if it accepts does the reply have an address.
/// 3. The client connects to that address as to any other, and sends `wire::Join` with the ticket.
/// 4. The server answers that with a zero byte on the socket, and the client closes it.
///
/// The address may be of no use, as behind a published port or a tunnel. The client then makes a
/// channel of the socket itself, and the server does the same when the first bytes come.
namespace weft::ucp::introduction {

/// Finds out a host that has vanished in the middle.
constexpr ucs::Duration keepalive = std::chrono::seconds(20);

/// Starts both records. Its layout holds for every version.
struct Preamble {
    static constexpr std::array<char, 4> expected_magic{'W', 'C', 'O', 'N'};

    std::array<char, 4> magic = expected_magic;
    std::uint32_t version = wire::version;
};

struct Knock {
    std::uint64_t client_id = 0;
};

/// If the status is `UCS_OK`, the worker's address follows.
struct Reply {
    std::int64_t status = UCS_OK;
    std::uint64_t ticket = 0;
    std::uint32_t endpoint = 0; ///< the ordinal of the server's
    std::uint32_t address_size = 0;
    std::uint64_t adopts = 0; ///< nonzero if the server can make a channel of the socket
};

template <class Body>
struct Record {
    Preamble preamble;
    Body body;
};

} // namespace weft::ucp::introduction
