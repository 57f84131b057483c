#pragma once

#include "transports/local/ring.hpp"

/// `uct::Recall` on a private ring. A recallable message has a flag in its kind. The writer takes
/// one back by giving its cell the kind `recalled`, which the reader skips.
namespace weft::shm {

constexpr uct::Kind recallable_flag = 0x80;
constexpr uct::Kind recalled = 0xff;
static_assert(uct::first_transport_kind <= recalled - recallable_flag);

inline bool is_recallable(const uct::Message& message) noexcept {
    return (message.kind & recallable_flag) != 0;
}

/// Keeps a ring's reader and writer apart while either handles recallable messages. Neither waits
/// for it. Its cache line stays with the reader, except during a recall.
using RecallLock = std::atomic<bool>;

/// The reader's side: delivers up to `limit` messages while they are recallable, and returns how
/// many. It delivers none during a recall.
template <class Deliver>
unsigned drain_recallable(local::RingReader& reader, RecallLock& lock, unsigned limit,
                          Deliver&& deliver) noexcept {
    if (lock.exchange(true, std::memory_order_acquire))
        return 0;
    const unsigned count = reader.drain(limit, [&](uct::Message message) {
        if (!is_recallable(message))
            return false;
        if (message.kind == recalled)
            return true;
        message.kind -= recallable_flag;
        return deliver(message);
    });
    lock.store(false, std::memory_order_release);
    return count;
}

/// The writer's side: `uct::Recall::recall`.
inline uct::Recall::Outcome recall_unread(const local::RingWriter& writer, RecallLock& lock,
                                          uct::Recall::Handler& handler) noexcept {
    using Outcome = uct::Recall::Outcome;
    if (lock.exchange(true, std::memory_order_acquire))
        return Outcome::being_read;
    Outcome outcome = Outcome::all;
    local::Position end;
    for (local::RingReader unread(writer.ring());
         ucs::is_after(writer.position().cell(), unread.position().cell()) && unread.ready();
         unread.skip(end)) {
        uct::Message message = unread.peek(end);
        if (!is_recallable(message) || message.kind == recalled)
            continue;
        message.kind -= recallable_flag;
        if (!handler.on_recalled(message)) {
            outcome = Outcome::some;
            break;
        }
        writer.ring().cell_at(unread.position().cell()).relabel(recalled);
    }
    lock.store(false, std::memory_order_release);
    return outcome;
}

} // namespace weft::shm
