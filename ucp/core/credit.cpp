#include "ucp/core/credit.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::credit {

namespace {

/// Returns the credit that a peer is owed, or throttles it.
void settle(Peer& peer) noexcept {
    WorkerCore& worker = peer.worker();
    if (peer.receive_credit.throttled)
        return;
    if (worker.messages.bytes_held() > worker.context().settings().unexpected_limit) {
        try {
            worker.throttled.push_back(peer.weak_from_this());
            peer.receive_credit.throttled = true;
            WEFT_LOG(diag, "holding {} bytes of unexpected messages, so {} now keeps its payloads",
                     worker.messages.bytes_held(), peer.describe());
        } catch (const std::bad_alloc&) {
            // A throttle that could never be lifted would be worse than none.
        }
    }
    const std::int64_t owed = std::exchange(peer.receive_credit.owed, 0);
    peer.send_control(wire::Credit{static_cast<std::uint32_t>(std::min(owed, 4 * window)),
                                   peer.receive_credit.throttled});
}

} // namespace

void lift_throttles(WorkerCore& worker) noexcept {
    if (worker.messages.bytes_held() > worker.context().settings().unexpected_limit / 2)
        return;
    for (const std::weak_ptr<Peer>& entry : std::exchange(worker.throttled, {})) {
        if (const std::shared_ptr<Peer> peer = entry.lock()) {
            peer->receive_credit.throttled = false;
            settle(*peer);
        }
    }
}

void charge(Peer& peer, std::size_t length) noexcept {
    peer.receive_credit.owed += cost_of(length);
    if (peer.receive_credit.owed >= batch)
        settle(peer);
}

} // namespace weft::ucp::credit
