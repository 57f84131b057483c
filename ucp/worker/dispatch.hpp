#pragma once

#include "ucp/proto/eager/receive.hpp"
#include "ucp/proto/tag/tag.hpp"

/// Checks each arriving message, and hands it to its protocol. These are the calls of
/// `uct::Receiver`. Each adds the `wire::weight` of what it takes to the channel's `received`.
namespace weft::ucp::dispatch {

/// False if the transport has to keep the message: memory has run out, or it is `tag::is_early`.
bool on_any_message(WorkerCore& worker, uct::Channel& from, const uct::Message& message) noexcept;

/// The same for a `wire::AmWhole` from a peer in good order.
bool on_active_message(WorkerCore& worker, Peer& peer, uct::Channel& from,
                       const uct::Message& message) noexcept;

/// The same, with the short path of a tagged message inline.
[[gnu::always_inline]] inline bool on_message(WorkerCore& worker, uct::Channel& from,
                                              const uct::Message& message) noexcept {
    auto* peer = static_cast<Peer*>(from.user);
    if (peer == nullptr || peer->status() != UCS_OK || eager::is_assembling(*peer)) [[unlikely]]
        return on_any_message(worker, from, message);
    if (message.kind == static_cast<uct::Kind>(wire::Kind::tag_whole)) [[likely]] {
        wire::TagWhole header;
        if (message.header.size() != sizeof header) [[unlikely]]
            return on_any_message(worker, from, message);
        std::memcpy(&header, message.header.data(), sizeof header);
        if (tag::try_deliver(worker, *peer, header.tag, message.payload)) [[likely]] {
            ++from.received;
            return true;
        }
    } else if (message.kind == static_cast<uct::Kind>(wire::Kind::am_whole)) {
        return on_active_message(worker, *peer, from, message);
    }
    return on_any_message(worker, from, message);
}

/// Tells a transport where a long payload belongs, so that it can read it straight there. Anything
/// unusual gets no place, and so goes through the checks of `on_message`.
uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header, std::size_t size) noexcept;
void on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header, std::size_t size) noexcept;

} // namespace weft::ucp::dispatch
