#include "ucp/team/completion_thread.hpp"

#include "ucp/team/team.hpp"
#include "ucs/thread.hpp"

namespace weft::ucp::team {

CompletionThread::CompletionThread(Team& team)
    : team_(team), thread_(ucs::start_thread("weft-team", [this] { run(); })) {}

CompletionThread::~CompletionThread() {
    stopping_ = true;
    team_.worker().wakeup()->signal();
    thread_.join();
}

void CompletionThread::run() noexcept {
    using namespace std::chrono_literals;
    Worker& worker = team_.worker();
    for (ucs::Time last_event = ucs::now(); !stopping_;) {
        std::unique_lock lock(team_);
        team_.thread_asleep_ = false;
        if (std::exchange(team_.polled_, false)) {
            lock.unlock();
            std::this_thread::sleep_for(200us);
            continue;
        }
        team_.roster.heed_notices();
        if (worker.progress() != 0)
            last_event = ucs::now();
        // Arming takes the signal, so the reason for one is looked at afterwards.
        const bool asleep = ucs::now() - last_event > 50us && worker.arm() == UCS_OK && !stopping_;
        team_.thread_asleep_ = asleep;
        lock.unlock();
        if (asleep)
            worker.wakeup()->wait();
        else
            std::this_thread::yield();
    }
}

} // namespace weft::ucp::team
