#pragma once

#include "ucp/context.hpp"
#include "ucp/peer/peers.hpp"
#include "ucp/progress/progress_thread.hpp"
#include "ucp/progress/spin_limit.hpp"
#include "ucp/progress/wakeup.hpp"
#include "ucp/progress/worker_lock.hpp"
#include "ucp/proto/am.hpp"
#include "ucp/proto/matcher.hpp"
#include "ucp/proto/packed_fragment.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/route/ports.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/profile.hpp"

#include <mutex>

namespace weft::ucp {

class ConnectionManager;

struct WorkerOptions {
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    std::size_t am_alignment = 1;
    WakeupOptions wakeup;
    std::uint64_t client_id = 0; ///< for listeners
    std::string name;
};

/// One thread of communication: its ports, its peers and the state of its protocols, which are
/// functions over the public members below. Each call into the library holds its lock, through a
/// `Guard` or a `ShortPath`.
class Worker final : public uct::Receiver {
public:
    class Guard {
    public:
        explicit Guard(Worker& worker) noexcept : lock_(worker.lock_) {}

    private:
        std::lock_guard<WorkerLock> lock_;
    };

    /// True if a call may skip the trace, the profile and the search for a memory type, and has got
    /// the lock with no call. Otherwise it goes the long way, once this has ended. No client code
    /// runs inside one.
    class ShortPath {
    public:
        [[gnu::always_inline]] explicit ShortPath(Worker& worker) noexcept
            : lock_(worker.lock_.biased()) {}
        [[gnu::always_inline]] explicit operator bool() const noexcept {
            return lock_ && !ucs::is_slow_path_forced();
        }

    private:
        ucs::BiasedLock::Attempt<ucs::BiasedLock::Section::leaf> lock_;
    };

    /// Throws `ucs::Error`.
    Worker(Context& context, WorkerOptions options);

    /// Ends what is in flight as cancelled.
    ~Worker();

    static Worker& from(ucp_worker_h handle) noexcept { return *reinterpret_cast<Worker*>(handle); }
    ucp_worker_h handle() noexcept { return reinterpret_cast<ucp_worker_h>(this); }

    Context& context() const noexcept { return context_; }
    const WorkerOptions& options() const noexcept { return options_; }
    /// As `Context::inherited`.
    bool inherited() const { return process_ != ucs::process_id(); }
    WorkerLock& lock() noexcept { return lock_; }

    std::uint64_t id() const noexcept { return id_; }
    Address address(bool network_only) const;

    /// Takes the lock itself, as it may give up the CPU. Inside a callback of its own or of a
    /// datatype it does nothing. Returns how many things it did.
    unsigned progress() noexcept;

    /// Drives progress until what a posting call returned has ended, and lets go of it. Call it
    /// without the lock. Inside a callback of progress it can't wait, and gives `UCS_ERR_BUSY`.
    Status wait_for(ucs_status_ptr_t operation) noexcept;

    /// For a caller that is spinning: gives up the CPU if others need it. Takes the lock itself.
    void relax() noexcept;

    /// Whether other processes are likely to be waiting for this CPU.
    bool crowded() const noexcept;

    /// Null unless the context asked for `UCP_FEATURE_WAKEUP`.
    Wakeup* wakeup() noexcept { return wakeup_ ? &*wakeup_ : nullptr; }

    /// `UCS_OK` if the owner may sleep on the descriptor, or `UCS_ERR_BUSY` if it must progress.
    Status arm() noexcept;

    bool has_sleeper() const noexcept { return asleep_; }

    /// For new work that no descriptor will announce: wakes a thread that sleeps on the worker.
    void wake_sleeper() noexcept {
        if (asleep_) [[unlikely]] {
            asleep_ = false;
            wakeup_->signal();
        }
    }

    /// Has the backlog serve a peer.
    void schedule(Peer& peer) noexcept {
        backlog.schedule(peer);
        wake_sleeper();
    }

    /// Has the next progress do its upkeep.
    void call_attention() noexcept {
        attention_.store(true, std::memory_order_relaxed);
        wake_sleeper();
    }

    /// Has the next progress run the `advance` of a request that depends on no peer.
    void postpone(Request& request) noexcept {
        postponed_.push_new(request);
        call_attention();
    }

    /// Whether the caller is inside a function of a generic datatype.
    bool in_datatype() const noexcept { return reentry_.in_datatype; }

    /// Made at its first use, which throws `ucs::Error` if that fails.
    ConnectionManager& connection_manager();
    ConnectionManager* connection_manager_if_any() const noexcept {
        return connection_manager_.get();
    }

    std::vector<std::string> describe() const;

    bool on_message(uct::Channel& from, const uct::Message& message) noexcept override;
    uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                     std::size_t size) noexcept override;
    void on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                   std::size_t size) noexcept override;
    void on_unflushed(uct::Channel& channel) noexcept override;
    void on_failure(uct::Channel& channel, Status status) noexcept override;

private:
    unsigned progress_fully() noexcept;
    unsigned poll_ports() noexcept;
    unsigned keep_up() noexcept;
    unsigned run_postponed() noexcept;
    void tick_if_due() noexcept;
    bool always_yields() const noexcept;
    bool has_spun_for_long() noexcept;
    void send_last_acknowledgements() noexcept;

    Context& context_;
    bool always_fully_; ///< no progress takes the short way
    Reentry reentry_;
    std::atomic<bool> attention_ = false; ///< something that is not being polled needs it
    bool asleep_ = false;                 ///< a thread may be sleeping on it, with no timer
    bool crowded_by_estimate_;
    unsigned quota_;
    unsigned polls_until_upkeep_ = 0;
    unsigned recent_events_ = 0; ///< nonzero if any poll since the last upkeep did something
    unsigned idle_upkeeps_ = 0;  ///< in a row
    WorkerLock lock_;
    SpinLimit spin_limit_;
    ucs::Duration nap_{};
    ucs::Time next_tick_{};
    std::uint64_t id_;
    std::uint64_t process_ = ucs::process_id();
    WorkerOptions options_;
    std::optional<Wakeup> wakeup_;
    std::unique_ptr<ProgressThread> thread_;
    std::unique_ptr<ConnectionManager> connection_manager_;
    ucs::List<Request, InQueue> postponed_;

public:
    StatusChecks status_checks;
    RequestPool requests;
    /// For answers and fences. It has no client area, which the progress thread must not set up.
    RequestPool answers{*this, reentry_, {}};
    PostedReceives posted;
    UnexpectedMessages unexpected;
    ucs::Arbiter backlog; ///< the peers that have something queued
    rendezvous::Watched watched;
    std::size_t open_offers = 0;          ///< to all peers
    ucs::List<Peer, Unflushed> unflushed; ///< includes every peer that a flush would wait for
    Status unreported_loss = UCS_OK;      ///< of a peer, with one-sided operations unconfirmed
    ucs::SlotMap<Request> transfers;
    ucs::ObjectPool<ControlMessage> control_messages{{.first_chunk = 1024}};
    ucs::ObjectPool<PackedFragment> packed_fragments{{.first_chunk = 1}};
    std::vector<std::weak_ptr<Peer>> throttled;
    ucs::List<Stream> ready_streams;
    am::State am;
    TrafficTable traffic;
    Ports ports;
    MessageStore messages;
    Peers peers;
};

} // namespace weft::ucp
