#pragma once

#include "ucp/context.hpp"
#include "ucp/peer/peers.hpp"
#include "ucp/progress/progress_thread.hpp"
#include "ucp/progress/wakeup.hpp"
#include "ucp/proto/am.hpp"
#include "ucp/proto/matcher.hpp"
#include "ucp/proto/rendezvous.hpp"
#include "ucp/route/ports.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/profile.hpp"

#include <mutex>

namespace weft::ucp {

class Switchboard;

struct WorkerOptions {
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    std::size_t am_alignment = 1;
    WakeupOptions wakeup;
    std::uint64_t client_id = 0; ///< for listeners
    std::string name;
};

/// One thread of communication: its ports, its peers and the state of its protocols, which are
/// functions over the public members below. It has one owner at a time, and no lock of its own
/// except the one that `Guard` takes at the API, in `UCS_THREAD_MODE_MULTI` or with a progress
/// thread.
class Worker final : public uct::Receiver {
public:
    /// Re-entrant, because callbacks call back in.
    class Guard {
    public:
        explicit Guard(Worker& worker) noexcept
            : mutex_(worker.locking_ ? &worker.mutex_ : nullptr) {
            if (mutex_ != nullptr) [[unlikely]]
                mutex_->lock();
        }
        ~Guard() {
            if (mutex_ != nullptr) [[unlikely]]
                mutex_->unlock();
        }
        Guard(const Guard&) = delete;
        Guard& operator=(const Guard&) = delete;

    private:
        std::recursive_mutex* mutex_;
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
    bool locking() const noexcept { return locking_; }

    /// Whether a call may skip the lock, the trace, the profile and the search for a memory type.
    bool has_short_paths() const noexcept { return !locking_ && !ucs::any_detour(); }

    std::uint64_t id() const noexcept { return id_; }
    Address address(bool network_only) const;

    /// Takes the lock itself, as it may give up the CPU. Inside a callback of its own it does
    /// nothing. Returns how many things it did.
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

    /// Has the backlog serve a peer, and wakes an owner that sleeps without knowing of that.
    void schedule(Peer& peer) noexcept {
        backlog.schedule(peer);
        if (std::exchange(asleep_, false)) [[unlikely]]
            wakeup_->signal();
    }

    /// Has the next progress do its upkeep.
    void call_attention() noexcept {
        attention_.store(true, std::memory_order_relaxed);
        if (std::exchange(asleep_, false))
            wakeup_->signal();
    }

    /// Made at its first use, which throws `ucs::Error` if that fails.
    Switchboard& switchboard();
    Switchboard* switchboard_if_any() const noexcept { return switchboard_.get(); }

    /// Adds the ports' descriptors to a set. Throws `ucs::Error`.
    void watch_ports(Wakeup& set) const;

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
    void tick_if_due() noexcept;
    bool should_yield() const noexcept;
    void send_last_acknowledgements() noexcept;

    Context& context_;
    bool locking_;
    bool always_fully_; ///< no progress takes the short way
    bool polling_ = false;
    std::atomic<bool> attention_ = false; ///< something that is not being polled needs it
    bool asleep_ = false;                 ///< armed with no timer, and not polled since
    bool crowded_by_estimate_;
    unsigned quota_;
    unsigned polls_until_upkeep_ = 0;
    unsigned recent_events_ = 0; ///< nonzero if any poll since the last upkeep did something
    unsigned idle_upkeeps_ = 0;  ///< in a row
    ucs::Duration nap_{};
    ucs::Time next_tick_{};
    std::uint64_t id_;
    std::uint64_t process_ = ucs::process_id();
    WorkerOptions options_;
    std::recursive_mutex mutex_;
    std::optional<Wakeup> wakeup_;
    std::unique_ptr<ProgressThread> thread_;
    std::unique_ptr<Switchboard> switchboard_;

public:
    RequestPool requests;
    RequestPool answers{*this, {}}; ///< no client area, which the progress thread must not set up
    PostedReceives posted;
    ucs::List<Request, InQueue> postponed; ///< receives that have matched; see proto/tag.cpp
    UnexpectedMessages unexpected;
    ucs::Arbiter backlog; ///< the peers that have something queued
    rendezvous::Watched watched;
    std::size_t open_offers = 0;          ///< to all peers
    ucs::List<Peer, Unflushed> unflushed; ///< includes every peer that a flush would wait for
    Status unreported_loss = UCS_OK;      ///< of a peer, with one-sided operations unconfirmed
    ucs::SlotMap<Request> transfers;
    ucs::ObjectPool<ControlMessage> control_messages;
    std::vector<std::weak_ptr<Peer>> throttled;
    ucs::List<Stream> ready_streams;
    am::State am;
    TrafficTable traffic;
    Ports ports;
    MessageStore messages;
    Peers peers;
};

} // namespace weft::ucp
