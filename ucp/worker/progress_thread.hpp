#pragma once

#include "ucp/memory/servers.hpp"
#include "ucs/events.hpp"
#include "uct/port.hpp"

#include <poll.h>

#include <atomic>
#include <list>
#include <optional>
#include <thread>
#include <vector>

namespace weft::ucp {

class Worker;

/// Serves peers' one-sided messages while a worker's owner is not calling progress. It borrows the
/// worker through its lock, and never runs client code: every other message that it meets is set
/// aside, in order, for the owner.
///
/// The thread starts when the context first maps memory. While the owner polls, it only naps. Once
/// the owner has stopped, it arms the ports and sleeps until a message comes.
class ProgressThread final : private uct::Receiver, private MemoryServers::Server {
public:
    /// Neither is called with the worker's lock held.
    explicit ProgressThread(Worker& worker) noexcept;
    ~ProgressThread();

    // The rest is for the owner, with the lock.

    bool has_set_aside() const noexcept { return !set_aside_.empty(); }

    /// Tells the thread that the owner polls, and delivers what was set aside. Returns how much.
    unsigned hand_over() noexcept;

private:
    struct SetAside {
        uct::Channel* from;
        void* user; ///< that channel's, when the message came
        uct::Kind kind;
        std::size_t header_size;
        std::vector<std::byte> bytes;
    };

    /// How a turn with the worker has left it.
    struct Outcome {
        bool served = false;       ///< one-sided operations
        bool set_aside = false;    ///< other messages
        bool armed = false;        ///< the ports' descriptors will announce the next message
        bool answered = false;     ///< nothing waits for room
        bool owner_asleep = false; ///< on the same descriptors
    };

    void start() noexcept override;
    void stop() noexcept override;
    bool on_message(uct::Channel& from, const uct::Message& message) noexcept override;
    uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                     std::size_t size) noexcept override;
    void on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                   std::size_t size) noexcept override;
    void on_failure(uct::Channel& /*channel*/, ucs::Status /*status*/) noexcept override {}

    void run() noexcept;
    Outcome take_turn() noexcept;
    unsigned serve(Outcome& outcome) noexcept;
    bool keep_paths_up() noexcept;
    bool sleep(ucs::Duration limit, bool on_ports) noexcept;

    Worker& worker_;
    std::atomic<bool> owner_polled_ = false; ///< since the thread last looked
    std::atomic<bool> stopping_ = false;
    unsigned served_ = 0; ///< messages of one-sided operations, in the current poll
    ucs::Time next_tick_{};
    std::list<SetAside> set_aside_;
    std::size_t bytes_set_aside_ = 0;
    std::optional<ucs::Bell> stop_bell_;
    std::vector<pollfd> descriptors_; ///< the bell's, then the ports'
    std::thread thread_;
};

} // namespace weft::ucp
