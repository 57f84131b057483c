#pragma once

#include "ucp/core/peer.hpp"

/// One-sided operations that come as messages. Each is checked against the mapped regions, and
/// none runs client code, so the progress thread may serve them.
namespace weft::ucp::rma {

void on_put(Peer& peer, const wire::Put& header, ucs::Bytes payload) noexcept;
void on_put_strided(Peer& peer, const wire::PutStrided& header, ucs::Bytes payload) noexcept;
void on_put_list(Peer& peer, const wire::PutList& header, ucs::Bytes payload) noexcept;
uct::Slice place_for(Peer& peer, const wire::Put& header, std::size_t size) noexcept;
inline void on_placed(Peer& /*peer*/, const wire::Put& /*header*/, std::size_t /*size*/) noexcept {}
void on_put_stripe(Peer& peer, const wire::PutStripe& header, ucs::Bytes payload) noexcept;
uct::Slice place_for(Peer& peer, const wire::PutStripe& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::PutStripe& header, std::size_t size) noexcept;
void on_atomic(Peer& peer, const wire::Atomic& header) noexcept;
void on_share(Peer& peer, const wire::Share& header) noexcept;

/// These throw `std::bad_alloc`, and then have changed nothing.
void on_get(Peer& peer, const wire::Get& header);
void on_get_strided(Peer& peer, const wire::GetStrided& header, ucs::Bytes payload);
void on_get_list(Peer& peer, const wire::GetList& header, ucs::Bytes payload);
void on_confirm(Peer& peer, const wire::Confirm& header);

} // namespace weft::ucp::rma
