#pragma once

#include "ucp/core/endpoint.hpp"
#include "ucp/proto/am/state.hpp"

/// Active messages, in both generations of the API. They share ids, order and the wire.
namespace weft::ucp::am {

constexpr unsigned max_id = 0xffff;

enum class Protocol { automatic, eager, rendezvous };

struct Outgoing {
    unsigned id = 0;
    ucs::Bytes header;
    Protocol protocol = Protocol::automatic;
    bool wants_reply = false;
};

/// As `Endpoint::send_in_cell`, for a message that has no header and wants no reply.
[[gnu::always_inline]] inline bool try_send_in_cell(Endpoint& endpoint, unsigned id,
                                                    const Buffer& buffer) noexcept {
    const wire::AmWhole header{{static_cast<std::uint16_t>(id), 0, wire::AmEnvelope::no_reply}};
    std::size_t length = 0;
    return id <= max_id && buffer.is_plain(length) &&
           endpoint.send_in_cell(header, {static_cast<const std::byte*>(buffer.base), length});
}

/// The header may be reused as soon as this returns.
ucs_status_ptr_t send(Endpoint& endpoint, const Outgoing& message, const Buffer& buffer,
                      const Reporting& reporting) noexcept;

/// For a new worker, once its ports are open.
void set_up(WorkerCore& worker) noexcept;

/// The longest user header, which fits one message on every port.
std::size_t max_header(const WorkerCore& worker) noexcept;

/// Throws `ucs::Error`. A handler without a callback removes the id's.
void set_handler(WorkerCore& worker, unsigned id, const Handler& handler);

/// Both take what a handler was given as its data, inside the handler or after it.
ucs_status_ptr_t receive_data(WorkerCore& worker, void* descriptor, const Buffer& buffer,
                              const Reporting& reporting) noexcept;
void release_data(WorkerCore& worker, void* descriptor) noexcept;

/// The usual case of `on_whole`, with nothing to call but the handler. False if this is not that.
bool try_deliver(WorkerCore& worker, Peer& peer, const wire::AmEnvelope& envelope,
                 ucs::Bytes payload) noexcept;

/// These throw `std::bad_alloc`, and then have changed nothing.
void on_whole(Peer& peer, const wire::AmWhole& header, ucs::Bytes payload);
void on_first(Peer& peer, const wire::AmFirst& header, ucs::Bytes payload);
void on_offer(Peer& peer, const wire::AmOffer& header, ucs::Bytes payload);

/// Begins the turn of the peer that has waited longest, and counts it.
unsigned next_turn(WorkerCore& worker) noexcept;

/// For a peer's end or its hangup, which must not overtake its messages.
void give_turn(Peer& peer) noexcept;

} // namespace weft::ucp::am
