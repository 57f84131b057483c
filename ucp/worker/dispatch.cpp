#include "ucp/worker/dispatch.hpp"

#include "ucp/connect/close.hpp"
#include "ucp/connect/server.hpp"
#include "ucp/proto/am/am.hpp"
#include "ucp/proto/eager/send.hpp"
#include "ucp/proto/rendezvous/receive.hpp"
#include "ucp/proto/rendezvous/send.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/flush.hpp"
#include "ucp/proto/rma/target.hpp"
#include "ucp/proto/stream/stream.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::dispatch {

namespace {

using wire::Kind;

/// Calls `handle` with the message's header, if it has the right size.
template <wire::Header Header, class Handle>
void with_header(Peer& peer, const uct::Message& message, Handle&& handle) {
    const std::optional<Header> header = ucs::read_as<Header>(message.header);
    if (!header)
        peer.condemn(UCS_ERR_IO_ERROR, "it sent a header of the wrong size");
    else if constexpr (std::is_invocable_v<Handle, Peer&, const Header&>)
        handle(peer, *header);
    else
        handle(peer, *header, message.payload);
}

void on_hello(Peer& peer, const wire::Hello& hello) {
    if (hello.version != wire::version)
        peer.condemn(UCS_ERR_UNSUPPORTED,
                     ucs::format("it speaks wire version {}, and Weft " WEFT_VERSION " speaks {}; "
                                 "run the same version of Weft in every process",
                                 hello.version, wire::version));
}

void identify(WorkerCore& worker, uct::Channel& from, const uct::Message& message) {
    const auto hello = ucs::read_as<wire::Hello>(message.header);
    // Only a channel's first message can name it.
    if (!hello || hello->worker == Peer::no_id || from.received != 0)
        return;
    constexpr std::size_t size = sizeof(wire::Greeting);
    if (hello->version != wire::version || message.payload.size() < size)
        return worker.peers.on_hello(from, hello->worker, {}, {});
    worker.peers.on_hello(from, hello->worker,
                          *ucs::read_as<wire::Greeting>(message.payload.first(size)),
                          message.payload.subspan(size));
}

void on_lost(Peer& peer, uct::Channel& from, const wire::Lost& lost) {
    peer.lane.failover().on_lost(from, lost);
}

void on_received(Peer& peer, uct::Channel& from, const wire::Received& received) {
    peer.lane.failover().on_received(from, received);
}

void on_quit(Peer& peer, const wire::Quit& quit) {
    peer.condemn(UCS_ERR_CONNECTION_RESET,
                 ucs::format("it has given up on this process ({}); see its log",
                             ucs_status_string(wire::status_from(quit.status))));
}

void on_credit(Peer& peer, const wire::Credit& credit) noexcept {
    if (!peer.ending())
        peer.send_credit.grant(credit.bytes, credit.throttled != 0);
}

bool starts_message(Kind kind) noexcept {
    return kind >= Kind::tag_whole && kind <= Kind::am_offer;
}

void check_and_handle(WorkerCore& worker, uct::Channel& from, const uct::Message& message) {
    const auto kind = static_cast<Kind>(message.kind);
    if (kind == Kind::hello)
        identify(worker, from, message);
    if (from.user == nullptr)
        return;
    Peer& peer = *static_cast<Peer*>(from.user);
    if (eager::is_assembling(peer) && starts_message(kind))
        peer.condemn(UCS_ERR_IO_ERROR, "it began a message in the middle of another");
    if (peer.status() != UCS_OK)
        return;
    if (kind == Kind::tag_offer || kind == Kind::am_offer)
        rendezvous::note_offer(peer, from);
    const auto on_rail = [&]<class Header>(void (*handle)(Peer&, uct::Channel&, const Header&)) {
        with_header<Header>(peer, message,
                            [&](Peer&, const Header& header) { handle(peer, from, header); });
    };

    switch (kind) {
    case Kind::hello: return with_header<wire::Hello>(peer, message, on_hello);
    case Kind::quit: return with_header<wire::Quit>(peer, message, on_quit);
    case Kind::lost: return on_rail(on_lost);
    case Kind::received: return on_rail(on_received);
    case Kind::probe: return;
    case Kind::credit: return with_header<wire::Credit>(peer, message, on_credit);
    case Kind::tag_whole: return with_header<wire::TagWhole>(peer, message, tag::on_whole);
    case Kind::tag_first: return with_header<wire::TagFirst>(peer, message, tag::on_first);
    case Kind::tag_offer: return with_header<wire::TagOffer>(peer, message, tag::on_offer);
    case Kind::am_whole: return with_header<wire::AmWhole>(peer, message, am::on_whole);
    case Kind::am_first: return with_header<wire::AmFirst>(peer, message, am::on_first);
    case Kind::am_offer: return with_header<wire::AmOffer>(peer, message, am::on_offer);
    case Kind::more: return with_header<wire::More>(peer, message, eager::on_more);
    case Kind::abort: return with_header<wire::Abort>(peer, message, eager::on_abort);
    case Kind::matched: return with_header<wire::Matched>(peer, message, eager::on_matched);
    case Kind::accept: return with_header<wire::Accept>(peer, message, rendezvous::on_accept);
    case Kind::data: return with_header<wire::Data>(peer, message, rendezvous::on_data);
    case Kind::invite: return with_header<wire::Invite>(peer, message, rendezvous::on_invite);
    case Kind::borrow: return on_rail(rendezvous::on_borrow);
    case Kind::lent: return on_rail(rendezvous::on_lent);
    case Kind::revoke: return with_header<wire::Revoke>(peer, message, rendezvous::on_revoke);
    case Kind::done: return with_header<wire::Done>(peer, message, rendezvous::on_done);
    case Kind::put: return with_header<wire::Put>(peer, message, rma::on_put);
    case Kind::put_stripe: return with_header<wire::PutStripe>(peer, message, rma::on_put_stripe);
    case Kind::get: return with_header<wire::Get>(peer, message, rma::on_get);
    case Kind::put_strided:
        return with_header<wire::PutStrided>(peer, message, rma::on_put_strided);
    case Kind::get_strided:
        return with_header<wire::GetStrided>(peer, message, rma::on_get_strided);
    case Kind::put_list: return with_header<wire::PutList>(peer, message, rma::on_put_list);
    case Kind::get_list: return with_header<wire::GetList>(peer, message, rma::on_get_list);
    case Kind::atomic: return with_header<wire::Atomic>(peer, message, rma::on_atomic);
    case Kind::confirm: return with_header<wire::Confirm>(peer, message, rma::on_confirm);
    case Kind::share: return with_header<wire::Share>(peer, message, rma::on_share);
    case Kind::got: return with_header<wire::Got>(peer, message, rma::on_got);
    case Kind::refused: return with_header<wire::Refused>(peer, message, rma::on_refused);
    case Kind::fetched: return with_header<wire::Fetched>(peer, message, rma::on_fetched);
    case Kind::confirmed: return with_header<wire::Confirmed>(peer, message, rma::on_confirmed);
    case Kind::stream: return with_header<wire::Stream>(peer, message, stream::on_bytes);
    case Kind::stream_credit:
        return with_header<wire::StreamCredit>(peer, message, stream::on_credit);
    case Kind::join: return with_header<wire::Join>(peer, message, on_join);
    case Kind::hangup: return with_header<wire::Hangup>(peer, message, on_hangup);
    }
    peer.condemn(UCS_ERR_IO_ERROR, "it sent a message of an unknown kind");
}

/// Calls `visit` with the header, if it is of a kind that has a position.
template <class Visit>
void with_divisible_header(uct::Kind kind, ucs::Bytes header, Visit&& visit) noexcept {
    const auto try_as = [&]<class Header>(const std::optional<Header>& parsed) {
        if (parsed && kind == static_cast<uct::Kind>(Header::kind))
            visit(*parsed);
    };
    try_as(ucs::read_as<wire::More>(header));
    try_as(ucs::read_as<wire::Data>(header));
    try_as(ucs::read_as<wire::Put>(header));
    try_as(ucs::read_as<wire::PutStripe>(header));
    try_as(ucs::read_as<wire::Got>(header));
    try_as(ucs::read_as<wire::Stream>(header));
}

} // namespace

[[gnu::noinline]] bool on_any_message(WorkerCore& worker, uct::Channel& from,
                                      const uct::Message& message) noexcept {
    if (message.kind == static_cast<uct::Kind>(Kind::tag_first) &&
        from.capabilities().shared_memory != nullptr && tag::is_early(worker))
        return false;
    const ucs::profile::Span profiled(steps::of(static_cast<Kind>(message.kind)).receiving,
                                      message.payload.size());
    try {
        check_and_handle(worker, from, message);
        from.received += wire::weight(message.kind, message.payload.size());
        return true;
    } catch (const std::bad_alloc&) {
        ucs::log::warn_once("out of memory for incoming messages; they wait until some is freed");
        return false;
    }
}

[[gnu::noinline]] bool on_active_message(WorkerCore& worker, Peer& peer, uct::Channel& from,
                                         const uct::Message& message) noexcept {
    const auto header = ucs::read_as<wire::AmWhole>(message.header);
    if (!header || !am::try_deliver(worker, peer, header->envelope, message.payload))
        return on_any_message(worker, from, message);
    ++from.received;
    return true;
}

uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header, std::size_t size) noexcept {
    using eager::place_for, rendezvous::place_for, rma::place_for, stream::place_for;
    auto* peer = static_cast<Peer*>(from.user);
    uct::Slice slice;
    if (peer != nullptr && peer->status() == UCS_OK)
        with_divisible_header(kind, header,
                              [&](const auto& parsed) { slice = place_for(*peer, parsed, size); });
    return slice;
}

void on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header, std::size_t size) noexcept {
    using eager::on_placed, rendezvous::on_placed, rma::on_placed, stream::on_placed;
    const ucs::profile::Span profiled(steps::of(static_cast<Kind>(kind)).receiving, size);
    with_divisible_header(kind, header, [&](const auto& parsed) {
        on_placed(*static_cast<Peer*>(from.user), parsed, size);
    });
    from.received += size;
}

} // namespace weft::ucp::dispatch
