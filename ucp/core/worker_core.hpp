#pragma once

#include "ucp/core/context.hpp"
#include "ucp/core/fragments.hpp"
#include "ucp/core/held_message.hpp"
#include "ucp/core/peers.hpp"
#include "ucp/core/wakeup.hpp"
#include "ucp/core/worker_lock.hpp"
#include "ucs/log.hpp"

#include <mutex>

namespace weft::ucp {

struct WorkerOptions {
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    std::size_t am_alignment = 1;
    WakeupOptions wakeup;
    std::uint64_t client_id = 0; ///< for listeners
    std::string name;
};

/// What all the protocols of one worker share: its lock, ports, peers, pools and backlog. `Worker`
/// derives from it, and adds the protocols' own states and the progress that drives them.
///
/// Each call into the library holds the lock, through a `ScopedLock` or a `ShortPath`, and
/// everything here needs it unless it says otherwise.
class WorkerCore {
public:
    class ScopedLock {
    public:
        explicit ScopedLock(WorkerCore& worker) noexcept : lock_(worker.lock_) {}

    private:
        std::lock_guard<WorkerLock> lock_;
    };

    /// Tries to take the worker's lock inline, for a fast path. It converts to true if it has the
    /// lock, and tracing, profiling and memory type detection are all off. Otherwise the caller
    /// destroys it and takes a `ScopedLock`. No client code may run while it exists.
    class ShortPath {
    public:
        [[gnu::always_inline]] explicit ShortPath(WorkerCore& worker) noexcept
            : lock_(worker.lock_.biased()) {}
        [[gnu::always_inline]] explicit operator bool() const noexcept {
            return lock_ && !ucs::is_slow_path_forced();
        }

    private:
        ucs::BiasedLock::Attempt<ucs::BiasedLock::Section::leaf> lock_;
    };

    /// The worker whose `requests` made this one. It takes one load less than
    /// `RequestPool::worker`, which a stream of short messages notices.
    static WorkerCore& of_client(const Request& request) noexcept;

    // These never change, and need no lock.

    Context& context() const noexcept { return context_; }
    const WorkerOptions& options() const noexcept { return options_; }
    std::uint64_t id() const noexcept { return local_end_.worker_id; }
    const LocalEnd& local_end() const noexcept { return local_end_; }
    Address address(bool network_only) const;
    WorkerLock& lock() noexcept { return lock_; }

    /// Null unless the context asked for `UCP_FEATURE_WAKEUP`.
    Wakeup* wakeup() noexcept { return wakeup_ ? &*wakeup_ : nullptr; }

    /// For what has to call the worker's attention from another thread.
    uct::PortOptions alert_options() noexcept {
        return {.wakeup = wakeup_.has_value(), .attention = &attention_};
    }

    /// Only for the protocol that defines `State`.
    template <class State>
    State& state() const noexcept {
        return protocols_.get<State>();
    }

    /// Makes a peer with the states of all protocols. Throws `std::bad_alloc`.
    virtual std::shared_ptr<Peer> make_peer(std::uint64_t id, std::string description) = 0;

    /// Whether other processes are likely to be waiting for this CPU.
    bool crowded() const noexcept;

    /// Whether the caller is inside a function of a generic datatype.
    bool in_datatype() const noexcept { return reentry_.in_datatype; }

    bool has_sleeper() const noexcept { return asleep_; }

    /// For new work that no descriptor will announce: wakes a thread that sleeps on the worker.
    void wake_sleeper() noexcept {
        if (asleep_) [[unlikely]] {
            asleep_ = false;
            wakeup_->signal();
        }
    }

    /// Has the backlog serve a peer's queues, or other work that has to be polled.
    void schedule(ucs::Arbiter::Group& work) noexcept {
        backlog.schedule(work);
        wake_sleeper();
    }

    /// Has the next progress do its upkeep.
    void call_attention() noexcept {
        attention_.store(true, std::memory_order_relaxed);
        wake_sleeper();
    }

    /// Has the next progress advance a request that depends on no peer.
    void postpone(Request& request) noexcept {
        postponed_.push_new(request);
        call_attention();
    }

protected:
    /// The ports deliver to `receiver`, which need not be constructed yet. Throws `ucs::Error`.
    WorkerCore(Context& context, WorkerOptions options, uct::Receiver& receiver,
               const WorkerStates& protocols);
    ~WorkerCore() = default;

    Reentry reentry_;
    std::atomic<bool> attention_ = false; ///< Something that is not being polled needs upkeep.
    bool asleep_ = false; ///< A thread may be sleeping on the worker, with no timer.
    WorkerLock lock_;
    ucs::List<Request, InQueue> postponed_;

private:
    Context& context_;
    WorkerStates protocols_;
    bool crowded_by_estimate_;
    WorkerOptions options_;
    std::optional<Wakeup> wakeup_;
    LocalEnd local_end_;

public:
    StatusChecks status_checks;
    RequestPool requests;
    /// For replies and fences. It has no client area, which the progress thread must not set up.
    RequestPool internal_requests{*this, reentry_, {}};
    ucs::Arbiter backlog;                 ///< the queues of the peers that have something waiting
    ucs::List<Peer, Unflushed> unflushed; ///< includes every peer that a flush would wait for
    ucs::List<Failover, Watched> watched_peers;
    ucs::SlotMap<Request> request_ids;
    ucs::ObjectPool<ControlMessage> control_messages{{.first_chunk = 1024}};
    ucs::ObjectPool<PackedFragment> packed_fragments{{.first_chunk = 1}};
    std::vector<std::weak_ptr<Peer>> throttled; ///< see credit.hpp
    TrafficTable traffic;
    Ports ports;
    MessageStore messages;
    Peers peers{*this};
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
inline WorkerCore& WorkerCore::of_client(const Request& request) noexcept {
    assert(request.pool == &request.pool->worker().requests);
    return *reinterpret_cast<WorkerCore*>(ucs::address_of(request.pool) -
                                          offsetof(WorkerCore, requests));
}
#pragma GCC diagnostic pop

} // namespace weft::ucp
