#pragma once

#include "ucs/fd.hpp"
#include "ucs/net/socket_address.hpp"

/// The listening socket of an endpoint on a provider over TCP.
///
/// Such a provider hides a broken connection, and tries to connect again for ever. But the peer's
/// kernel accepts connections for a stopped process and refuses them for a dead one, so connecting
/// to its listener tells the two apart.
namespace weft::ofi {

/// The descriptor by which this process listens on that address, or -1.
int find_listener(const ucs::net::SocketAddress& address) noexcept;

/// A connection to a peer's listener, which is closed as soon as it is made.
class ListenerProbe {
public:
    bool is_pending() const noexcept { return static_cast<bool>(socket_); }

    /// Begins an attempt, or looks at the pending one. Gives the `errno` with which it has failed,
    /// and otherwise zero. It never blocks.
    int advance(const ucs::net::SocketAddress& listener) noexcept;

private:
    ucs::Fd socket_;
};

} // namespace weft::ofi
