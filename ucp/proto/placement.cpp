// Tells a transport where a long payload belongs, so that it can read it straight there. Anything
// unusual gets no place, and so goes through the checks in dispatch.cpp.

#include "ucp/proto/eager.hpp"
#include "ucp/proto/rma_target.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp {

namespace {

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
    try_as(ucs::read_as<wire::Stream>(header));
}

using eager::on_placed, rendezvous::on_placed, rma::on_placed, stream::on_placed;
using eager::place_for, rendezvous::place_for, rma::place_for, stream::place_for;

} // namespace

uct::Slice Worker::place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                         std::size_t size) noexcept {
    auto* peer = static_cast<Peer*>(from.user);
    uct::Slice slice;
    if (peer != nullptr && peer->status() == UCS_OK)
        with_divisible_header(kind, header,
                              [&](const auto& parsed) { slice = place_for(*peer, parsed, size); });
    return slice;
}

void Worker::on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                       std::size_t size) noexcept {
    const ucs::profile::Span profiled(steps::of(static_cast<wire::Kind>(kind)).receiving, size);
    with_divisible_header(kind, header, [&](const auto& parsed) {
        ucp::on_placed(*static_cast<Peer*>(from.user), parsed, size);
    });
}

} // namespace weft::ucp
