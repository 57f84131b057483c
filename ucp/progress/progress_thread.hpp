#pragma once

#include "ucp/progress/wakeup.hpp"
#include "uct/port.hpp"

#include <atomic>
#include <deque>
#include <thread>
#include <vector>

namespace weft::ucp {

class Worker;

/// Serves peers' one-sided messages while a worker's owner is not calling progress. It borrows the
/// worker through its lock, and never runs client code: every other message that it meets is set
/// aside, in order, for the owner.
///
/// While the owner polls, the thread only naps, and senders pay for no wake-up. Once the owner has
/// stopped, it arms the ports and sleeps until a message comes.
class ProgressThread final : private uct::Receiver {
public:
    /// Throws `ucs::Error`. Neither is called with the worker's lock held.
    explicit ProgressThread(Worker& worker);
    ~ProgressThread();

    // The rest needs the lock.

    bool has_set_aside() const noexcept { return !set_aside_.empty(); }

    /// The owner's part of progress: delivers what was set aside, and returns how much.
    unsigned hand_over() noexcept;

private:
    struct Letter {
        uct::Channel* from;
        uct::Kind kind;
        std::size_t header_size;
        std::vector<std::byte> bytes;
    };

    enum class Next { work, nap, sleep };

    bool on_message(uct::Channel& from, const uct::Message& message) noexcept override;
    uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                     std::size_t size) noexcept override;
    void on_failure(uct::Channel& /*channel*/, ucs::Status /*status*/) noexcept override {}

    void run() noexcept;
    Next take_turn() noexcept;

    Worker& worker_;
    Wakeup wakeup_{{}};
    bool owner_polled_ = false;
    ucs::Time last_event_{};
    std::atomic<bool> stopping_ = false;
    std::deque<Letter> set_aside_;
    std::size_t bytes_set_aside_ = 0;
    std::thread thread_;
};

} // namespace weft::ucp
