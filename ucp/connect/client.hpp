#pragma once

#include "ucp/core/endpoint.hpp"

namespace weft::ucp {

/// Begins to connect to the listener at `ends.remote`, from `ends.local` if that is given. The
/// endpoint takes operations at once, and fails later if the server is not there or refuses.
/// Throws `ucs::Error`.
Endpoint& call_server(WorkerCore& worker, const SocketEnds& ends, std::uint64_t client_id,
                      EndpointOptions options);

} // namespace weft::ucp
