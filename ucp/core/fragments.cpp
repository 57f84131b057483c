#include "ucp/core/fragments.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

std::optional<ucs::Bytes> pack_fragment(Request& request, ucs::Bytes prefix,
                                        std::size_t size) noexcept {
    WorkerCore& worker = request.peer->worker();
    PackedFragment*& fragment = request.attachment.packed;
    const std::size_t room = std::min(prefix.size() + size, PackedFragment::capacity);
    // One that was packed for an earlier lane may be too long.
    if (fragment != nullptr && fragment->size <= room)
        return ucs::Bytes{fragment->bytes, fragment->size};
    if (fragment == nullptr)
        fragment = worker.packed_fragments.make();
    if (fragment == nullptr) {
        ucs::log::warn_once("out of memory to pack a message; it waits until some is freed");
        return std::nullopt;
    }
    // With its peer on the backlog, what the datatype sends queues up behind this request.
    worker.backlog.schedule(request.peer->queues);
    std::ranges::copy(prefix, fragment->bytes);
    fragment->size = prefix.size() + request.data.pack_ahead(
                                         {fragment->bytes + prefix.size(), room - prefix.size()});
    return ucs::Bytes{fragment->bytes, fragment->size};
}

void drop_packed(Request& request) noexcept {
    if (PackedFragment* fragment = std::exchange(request.attachment.packed, nullptr))
        request.peer->worker().packed_fragments.destroy(*fragment);
}

} // namespace weft::ucp
