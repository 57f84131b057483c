#pragma once

#include <sys/types.h>

#include <optional>

namespace weft::ucs::net {

/// The user who owns the other end of a TCP connection, as the kernel tells it. Nothing if that end
/// is in another network namespace, has not been accepted or has been closed, or if neither
/// `sock_diag` nor /proc is available.
std::optional<uid_t> peer_user(int socket);

} // namespace weft::ucs::net
