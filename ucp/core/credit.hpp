#pragma once

#include "ucs/bytes.hpp"

#include <algorithm>
#include <limits>

namespace weft::ucp {

class Peer;
class WorkerCore;

/// Flow control of eager tagged messages, which a receiver must hold if nobody has asked for them.
///
/// The receiver returns credit after each `batch` bytes. If it then holds more than its limit, that
/// message also throttles the sender, which uses rendezvous for every message until the receiver is
/// down to half of the limit. Offers are never held back, so a correct program can't deadlock. The
/// window bounds what a sender can send before it sees the throttle.
namespace credit {

constexpr std::int64_t window = 4 * ucs::MiB;
constexpr std::int64_t batch = window / 8;

/// A message also costs its bookkeeping. One that exceeds the window just takes all of it.
inline std::int64_t cost_of(std::size_t length) noexcept {
    return static_cast<std::int64_t>(std::min<std::size_t>(length, window)) + 256;
}

/// Counts an eager message that has arrived.
void charge(Peer& peer, std::size_t length) noexcept;

/// Lets throttled peers send eagerly again, if enough memory has been freed.
void lift_throttles(WorkerCore& worker) noexcept;

} // namespace credit

/// The sender's credit with one peer. `ample` is false until the lane has taken our hello, and
/// after `close`; sends then go through the peer's queues.
class SendCredit {
public:
    /// With ample credit, a send may complete without the caller ever calling progress.
    bool ample() const noexcept { return balance_ > ample_above_; }
    bool exhausted() const noexcept { return balance_ <= 0; }
    bool throttled() const noexcept { return throttled_; }

    void spend(std::size_t length) noexcept { balance_ -= credit::cost_of(length); }

    void grant(std::uint32_t bytes, bool throttled) noexcept {
        balance_ = std::min(balance_ + bytes, credit::window);
        throttled_ = throttled;
        ample_above_ = throttled ? never : credit::window / 2;
    }

    void close() noexcept { ample_above_ = never; }

private:
    static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

    std::int64_t balance_ = credit::window;
    std::int64_t ample_above_ = never;
    bool throttled_ = false;
};

/// What the receiver owes one peer.
struct ReceiveCredit {
    std::int64_t owed = 0;
    bool throttled = false;
};

} // namespace weft::ucp
