#pragma once

#include "ucp/connect/state.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/am/state.hpp"
#include "ucp/proto/rendezvous/state.hpp"
#include "ucp/proto/rma/state.hpp"
#include "ucp/proto/stream/state.hpp"
#include "ucp/proto/tag/state.hpp"
#include "ucp/worker/inspection.hpp"
#include "ucp/worker/progress_thread.hpp"
#include "ucp/worker/spin_limit.hpp"

namespace weft::ucp {

/// The protocols' states for one worker. It is a base of `Worker` so that it outlives the peers.
struct WorkerProtocols {
    tag::WorkerState tags;
    rendezvous::WorkerState offers;
    am::WorkerState active_messages;
    stream::WorkerState streams;
    rma::WorkerState one_sided;
    connect::WorkerState connections;
};

/// One thread of communication. It puts the core and the protocols together, and drives them:
/// progress, sleeping, and giving up the CPU.
class Worker final : public uct::Receiver, private WorkerProtocols, public WorkerCore {
public:
    /// Throws `ucs::Error`.
    Worker(Context& context, WorkerOptions options);

    /// Ends what is in flight as cancelled.
    ~Worker();

    static Worker& from(ucp_worker_h handle) noexcept { return *reinterpret_cast<Worker*>(handle); }
    static Worker& of(WorkerCore& core) noexcept { return static_cast<Worker&>(core); }
    ucp_worker_h handle() noexcept { return reinterpret_cast<ucp_worker_h>(this); }

    /// As `Context::inherited`.
    bool inherited() const { return process_ != ucs::process_id(); }

    /// Takes the lock itself, as it may give up the CPU. Inside a callback of its own or of a
    /// datatype it does nothing. Returns how many things it did.
    unsigned progress() noexcept;

    /// Needs no lock. True is certain; after false, look under the lock. Where one thread at a time
    /// calls the worker, only that thread touches the unexpected messages.
    bool has_nothing_to_probe() const noexcept { return !always_fully_ && tags.unexpected.empty(); }

    /// Drives progress until what a posting call returned has ended, and lets go of it. Call it
    /// without the lock. Inside a callback of progress it can't wait, and gives `UCS_ERR_BUSY`.
    Status wait_for(ucs_status_ptr_t operation) noexcept;

    /// For a caller that is spinning: gives up the CPU if others need it. Takes the lock itself.
    void relax() noexcept;

    /// `UCS_OK` if the owner may sleep on the descriptor, or `UCS_ERR_BUSY` if it must progress.
    Status arm() noexcept;

    std::vector<std::string> describe() const;

    bool on_message(uct::Channel& from, const uct::Message& message) noexcept override;
    uct::Slice place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                     std::size_t size) noexcept override;
    void on_placed(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                   std::size_t size) noexcept override;
    void on_unflushed(uct::Channel& channel) noexcept override;
    void on_failure(uct::Channel& channel, Status status) noexcept override;

private:
    std::shared_ptr<Peer> make_peer(std::uint64_t id, std::string description) override;

    unsigned progress_fully() noexcept;
    unsigned keep_up() noexcept;
    unsigned run_postponed() noexcept;
    void tick_if_due(ucs::Time now) noexcept;
    ucs::Time end_of_sleep() noexcept;
    bool always_yields() const noexcept;
    bool has_spun_for_long() noexcept;
    void send_last_acknowledgements() noexcept;

    bool always_fully_; ///< No progress takes the short way.
    unsigned quota_;
    unsigned polls_until_upkeep_ = 0;
    unsigned recent_events_ = 0; ///< nonzero if any poll since the last upkeep did something
    unsigned idle_upkeeps_ = 0;  ///< in a row
    SpinLimit spin_limit_;
    ucs::Duration nap_{};
    ucs::Time last_upkeep_{}; ///< by the coarse clock
    ucs::Time next_tick_{};
    std::uint64_t process_ = ucs::process_id();
    std::unique_ptr<ProgressThread> thread_;
    std::optional<Inspection> inspection_; ///< only while the worker is whole
};

// Most calls have only the ports to poll. Everything else is out of line, to keep those short.
[[gnu::always_inline]] inline unsigned Worker::progress() noexcept {
    if (!always_fully_ && !reentry_.blocks_progress) [[likely]] {
        const ucs::BiasedLock::Attempt<ucs::BiasedLock::Section::outer> lock(lock_.biased());
        if (lock && polls_until_upkeep_ != 0 && backlog.empty() && !offers.is_watching() &&
            !attention_.load(std::memory_order_relaxed)) [[likely]] {
            --polls_until_upkeep_;
            reentry_.blocks_progress = true;
            const unsigned events = ports.poll();
            reentry_.blocks_progress = false;
            if (events != 0)
                recent_events_ = events;
            return events;
        }
    }
    return progress_fully();
}

} // namespace weft::ucp
