#include "ucp/proto/credit.hpp"

#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::credit {

namespace {

/// Returns the credit that a peer is owed, or throttles it.
void settle(Peer& peer) noexcept {
    Worker& worker = peer.worker();
    if (peer.incoming.throttled)
        return;
    if (worker.messages.bytes_held() > worker.context().settings().unexpected_limit) {
        try {
            worker.throttled.push_back(peer.weak_from_this());
            peer.incoming.throttled = true;
            WEFT_LOG(diag, "holding {} bytes of unexpected messages, so {} now keeps its payloads",
                     worker.messages.bytes_held(), peer.describe());
        } catch (const std::bad_alloc&) {
            // A throttle that could never be lifted would be worse than none.
        }
    }
    const std::int64_t owed = std::exchange(peer.incoming.owed, 0);
    peer.send_control(wire::Credit{static_cast<std::uint32_t>(std::min(owed, 4 * window)),
                                   peer.incoming.throttled});
}

} // namespace

void lift_throttles(Worker& worker) noexcept {
    if (worker.messages.bytes_held() > worker.context().settings().unexpected_limit / 2)
        return;
    for (const std::weak_ptr<Peer>& entry : std::exchange(worker.throttled, {})) {
        if (const std::shared_ptr<Peer> peer = entry.lock()) {
            peer->incoming.throttled = false;
            settle(*peer);
        }
    }
}

void charge(Peer& peer, std::size_t length) noexcept {
    peer.incoming.owed += cost_of(length);
    if (peer.incoming.owed >= batch)
        settle(peer);
}

} // namespace weft::ucp::credit
