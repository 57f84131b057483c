#pragma once

#include "ucp/connect/listener.hpp"

namespace weft::ucp {

/// Tells the client this worker's address. The endpoint takes operations at once, and keeps them
/// until the client has joined. Throws `ucs::Error`, and then the client is rejected.
Endpoint& accept_client(WorkerCore& worker, std::unique_ptr<ConnectionRequest> request,
                        EndpointOptions options);

/// Throws `std::bad_alloc`, and then has changed nothing.
void on_join(Peer& peer, const wire::Join& join);

} // namespace weft::ucp
