#pragma once

#include "team/address_exchange.hpp"
#include "team/collectives.hpp"
#include "team/regions.hpp"
#include "team/roster.hpp"
#include "team/transfers.hpp"
#include "ucs/host.hpp"
#include "ucs/spin_lock.hpp"

namespace weft::team {

class CompletionThread;

struct TeamOptions {
    std::size_t processes_on_host = 1;
    bool completion_thread = false;
    ucs::Duration time_limit{};
    std::string secret;
    bool needs_no_secret = false;
};

/// One member's side of a team. It owns a UCP context, a worker, and the parts at its end, which
/// reach each other through it. One lock, the team itself, guards all of that. A thread that waits
/// keeps the lock and polls, until another thread wants it.
class Team {
public:
    /// It has no members yet, not even itself. Throws `ucs::Error`.
    Team(const ucp_config_t* config, TeamOptions options);
    ~Team();

    static Team& from(weft_team_h handle) noexcept { return *reinterpret_cast<Team*>(handle); }

    /// Whether this process is a forked child of the one that made the team.
    bool is_inherited() const { return process_ != ucs::process_id(); }

    ucp_context_h context() const noexcept { return context_.get(); }
    ucp_worker_h worker() const noexcept { return worker_.get(); }
    const TeamOptions& options() const noexcept { return options_; }
    bool has_thread() const noexcept { return options_.completion_thread; }
    void start_thread();

    void lock() noexcept {
        if (!mutex_.try_lock()) [[unlikely]]
            wait_for_lock();
    }

    void unlock() noexcept { mutex_.unlock(); }

    // The rest needs the lock.

    /// The key with which this member calls all its guests. The first call derives it, and may
    /// throw `ucs::Error`.
    const SecretKey& callers_key();

    unsigned poll() noexcept {
        wake_thread();
        thread_state_ = ThreadState::standing_by;
        roster.check_notices();
        return progress();
    }

    /// The part of a poll that moves operations on.
    unsigned progress() noexcept {
        const unsigned events = ucp_worker_progress(worker());
        return collectives.has_work() ? events + collectives.poll() : events;
    }

    void wake_thread() noexcept {
        if (thread_state_ == ThreadState::asleep) [[unlikely]] {
            thread_state_ = ThreadState::polling;
            ucp_worker_signal(worker());
        }
    }

    /// Lets threads that wait for the lock have it, for a caller that would take it again at once.
    void yield_if_contended() noexcept {
        if (contenders_.load(std::memory_order_relaxed) != 0) [[unlikely]]
            yield_lock();
    }

    /// Polls until `done`. False if the deadline comes first. Other threads get turns meanwhile.
    template <class Done>
    bool wait_until(ucs::Time deadline, Done&& done) {
        for (unsigned idle = 0; !done(); idle = poll() != 0 ? 0 : idle + 1) {
            if (idle != 0 && deadline != ucs::never && ucs::now() >= deadline)
                return false;
            if (idle >= polls_before_yielding) [[unlikely]]
                yield_lock();
            yield_if_contended();
        }
        return true;
    }

    /// Polls once. If nothing happened, waits up to 1 ms for the descriptor, without the lock.
    void poll_and_sleep(int descriptor = -1, short events = 0) noexcept;

    /// Flushes the group's members, and then runs a barrier. Throws `ucs::Error`.
    void barrier(Group& group);

private:
    friend class CompletionThread;

    /// What the completion thread does, if there is one.
    enum class ThreadState {
        polling,     ///< to `asleep` when idle, or to `standing_by` when the program polls
        asleep,      ///< on the armed worker; to `polling` when woken
        standing_by, ///< The program has polled since the thread last looked. To `polling`.
    };

    // These polls take some tens of microseconds. The member that is awaited may need this CPU.
    static constexpr unsigned polls_before_yielding = 4096;

    void close_endpoints() noexcept;
    void wait_for_lock() noexcept;
    void yield_lock() noexcept;

    TeamOptions options_;
    std::optional<SecretKey> callers_key_;
    std::uint64_t process_ = ucs::process_id();
    OwnedContext context_;
    OwnedWorker worker_;
    ucs::SpinLock mutex_;
    std::atomic<unsigned> contenders_ = 0;
    ThreadState thread_state_ = ThreadState::polling;
    std::unique_ptr<CompletionThread> thread_;

public:
    Batches batches{*this};
    Transfers transfers{*this};
    Groups groups{*this};
    Regions regions{*this};
    Roster roster{*this};
    Collectives collectives;
};

} // namespace weft::team
