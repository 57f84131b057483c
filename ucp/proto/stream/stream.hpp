#pragma once

#include "ucp/core/endpoint.hpp"

/// Ordered bytes between paired endpoints. They are always sent eagerly, and held until they are
/// asked for. Past the worker's limit on held memory the sender gets no more credit, unless a
/// receive is waiting for it, so a correct program can't deadlock.
namespace weft::ucp::stream {

ucs_status_ptr_t send(Endpoint& endpoint, const Buffer& buffer,
                      const Reporting& reporting) noexcept;

void on_credit(Peer& peer, const wire::StreamCredit& header) noexcept;

/// Ends with the buffer full or, unless `wait_all`, with as many whole elements as there are.
ucs_status_ptr_t receive(Endpoint& endpoint, const Buffer& buffer, bool wait_all,
                         const Reporting& reporting) noexcept;

/// The next bytes, which are the client's until `give_back`; null if there are none.
ucs_status_ptr_t lend(Endpoint& endpoint, std::size_t& length) noexcept;
void give_back(WorkerCore& worker, void* data) noexcept;

/// The next endpoint that has got bytes since it was last returned, if any.
Endpoint* next_ready(WorkerCore& worker) noexcept;

/// Throws `std::bad_alloc`, and then has changed nothing.
void on_bytes(Peer& peer, const wire::Stream& header, ucs::Bytes payload);
uct::Slice place_for(Peer& peer, const wire::Stream& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::Stream& header, std::size_t size) noexcept;

} // namespace weft::ucp::stream
