#include "ucp/proto/packed_fragment.hpp"

#include "ucp/worker.hpp"

namespace weft::ucp {

std::optional<ucs::Bytes> pack_fragment(Request& request, ucs::Bytes prefix,
                                        std::size_t size) noexcept {
    Peer& peer = *request.peer;
    PackedFragment*& fragment = request.transfer.packed;
    const std::size_t room = std::min(prefix.size() + size, PackedFragment::capacity);
    // One that was packed for an earlier lane may be too long.
    if (fragment != nullptr && fragment->size <= room)
        return ucs::Bytes{fragment->bytes, fragment->size};
    if (fragment == nullptr && (fragment = peer.worker().packed_fragments.make()) == nullptr) {
        ucs::log::warn_once("out of memory to pack a message; it waits until some is freed");
        return std::nullopt;
    }
    // With its peer on the backlog, what the datatype sends queues up behind this request.
    peer.worker().backlog.schedule(peer);
    std::ranges::copy(prefix, fragment->bytes);
    fragment->size = prefix.size() + request.data.pack_ahead(
                                         {fragment->bytes + prefix.size(), room - prefix.size()});
    return ucs::Bytes{fragment->bytes, fragment->size};
}

void drop_packed(Request& request) noexcept {
    request.peer->worker().packed_fragments.destroy(
        *std::exchange(request.transfer.packed, nullptr));
}

} // namespace weft::ucp
