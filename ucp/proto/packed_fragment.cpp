#include "ucp/proto/packed_fragment.hpp"

#include "ucp/worker.hpp"

namespace weft::ucp {

std::optional<ucs::Bytes> pack_fragment(Request& request, ucs::Bytes prefix,
                                        std::size_t size) noexcept {
    Peer& peer = *request.peer;
    Transfer& transfer = request.transfer;
    const std::size_t room = std::min(prefix.size() + size, PackedFragment::capacity);
    PackedFragment* fragment =
        transfer.packed_ahead ? transfer.packed : peer.worker().packed_fragments.make();
    if (fragment == nullptr) {
        ucs::log::warn_once("out of memory to pack a message; it waits until some is freed");
        return std::nullopt;
    }
    // One that was packed for an earlier lane may be too long.
    if (transfer.packed_ahead && fragment->size <= room)
        return ucs::Bytes{fragment->bytes, fragment->size};
    transfer.packed = fragment;
    transfer.packed_ahead = true;
    // With its peer on the backlog, what the datatype sends queues up behind this request.
    peer.worker().backlog.schedule(peer);
    std::ranges::copy(prefix, fragment->bytes);
    fragment->size = prefix.size() + request.data.pack_ahead(
                                         {fragment->bytes + prefix.size(), room - prefix.size()});
    return ucs::Bytes{fragment->bytes, fragment->size};
}

void drop_packed(Request& request) noexcept {
    request.transfer.packed_ahead = false;
    request.peer->worker().packed_fragments.destroy(*request.transfer.packed);
}

} // namespace weft::ucp
