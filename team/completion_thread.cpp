#include "team/completion_thread.hpp"

#include "team/team.hpp"
#include "ucs/thread.hpp"

#include <poll.h>

#include <mutex>

namespace weft::team {

CompletionThread::CompletionThread(Team& team) : team_(team) {
    check(ucp_worker_get_efd(team.worker(), &event_fd_));
    thread_ = ucs::start_thread("weft-team", [this] { run(); });
}

CompletionThread::~CompletionThread() {
    stopping_ = true;
    ucp_worker_signal(team_.worker());
    thread_.join();
}

void CompletionThread::run() noexcept {
    using namespace std::chrono_literals;
    using State = Team::ThreadState;
    ucp_worker_h worker = team_.worker();
    for (ucs::Time last_event = ucs::now(); !stopping_;) {
        std::unique_lock lock(team_);
        if (std::exchange(team_.thread_state_, State::polling) == State::standing_by) {
            lock.unlock();
            std::this_thread::sleep_for(200us);
            continue;
        }
        team_.roster.check_notices();
        if (team_.progress() != 0 || team_.collectives.has_work())
            last_event = ucs::now();
        // Arming consumes a pending signal, so `stopping_` is checked after it.
        const bool asleep =
            ucs::now() - last_event > 50us && ucp_worker_arm(worker) == UCS_OK && !stopping_;
        if (asleep)
            team_.thread_state_ = State::asleep;
        lock.unlock();
        if (pollfd event{event_fd_, POLLIN, 0}; asleep)
            ::poll(&event, 1, -1);
        else
            std::this_thread::yield();
    }
}

} // namespace weft::team
