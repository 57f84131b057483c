#pragma once

#include <atomic>
#include <thread>

namespace weft::team {

class Team;

/// Polls for a team whose program doesn't. It naps while the program polls, spins briefly after
/// anything has happened, and otherwise sleeps on the armed worker.
class CompletionThread {
public:
    /// Throws `ucs::Error`.
    explicit CompletionThread(Team& team);
    ~CompletionThread();

private:
    void run() noexcept;

    Team& team_;
    int event_fd_ = -1; ///< the worker's
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace weft::team
