#pragma once

#include "transports/ofi/requests.hpp"
#include "transports/ofi/retry.hpp"
#include "ucs/pool.hpp"
#include "uct/liveness.hpp"

namespace weft::ofi {

class Copies;
struct OfCopies;
struct InTurn;
struct Counting;

/// A read, a write or an atomic, as its caller describes it. An atomic reads its old value.
struct Description {
    bool is_write() const noexcept { return direction == uct::Direction::write; }

    uct::Direction direction = uct::Direction::read;
    std::optional<uct::DeviceAtomic> atomic;
    uct::Slice local;
    std::uint64_t address = 0;
    std::uint64_t key = 0;
    std::uint32_t region = 0;              ///< zero for a window
    std::uint32_t recalls = 0;             ///< of a window
    uct::Completion* completion = nullptr; ///< null if none is wanted, or no longer
};

/// The same, from its call to its report.
struct Operation : Description, ucs::ListHook<OfCopies>, ucs::ListHook<InTurn> {
    /// Up to this, it goes through a buffer of ours.
    static constexpr std::size_t most_staged = 8 * ucs::KiB;

    Copies* owner = nullptr; ///< null once its channel is gone
    Buffer* staged = nullptr;
    std::vector<SharedPin> pins; ///< one for each run of `local`, if the provider wants them

    uct::RegionWalker walker;
    std::size_t runs_posted = 0;
    std::size_t bytes_posted = 0;
    unsigned parts = 0; ///< that the provider has
    std::uint32_t serial = 0;
    uct::Status status = UCS_OK;
    bool unwanted = false; ///< no more of it is posted, and what has been may never end
    bool revoked = false;
    bool cancelled = false;
    bool ended = false;
};

/// A channel's share of its port's copier.
class Copies : public ucs::ListHook<>,
               public ucs::ListHook<InTurn>,
               public ucs::ListHook<Counting> {
public:
    explicit Copies(const std::string& peer_name) noexcept : peer_name_(peer_name) {}

    bool has_room() const noexcept { return count_ < 1024; }
    std::uint32_t begun() const noexcept { return begun_; }

    /// Whether a window from before that many recalls may still be being read.
    bool reads_before(std::uint32_t count) noexcept;

    uct::Status take_late_error() noexcept { return std::exchange(late_error_, UCS_OK); }

    /// The peer's. A read of an earlier window fails, even one that has ended.
    std::uint32_t recalls = 0;

private:
    friend class Copier;

    const std::string& peer_name_;
    std::optional<fi_addr_t> peer_; ///< in the copier's present endpoint
    ucs::SlotId token_ = ucs::SlotId::none;

    ucs::List<Operation, OfCopies> operations_; ///< all that are not reported, in order
    ucs::List<Operation, InTurn> waiting_;
    Retry retry_;
    std::size_t count_ = 0;
    std::uint32_t begun_ = 0;
    std::uint32_t first_counted_ = 0; ///< while it is on the copier's list of such
    bool saw_revocation_ = false;     ///< likewise
    uct::Status late_error_ = UCS_OK;
};

/// A port's one-sided operations. Every call needs the port's lock.
///
/// They have an endpoint of their own, made at first use and polled only while it has any. A bad
/// key breaks a connection on most providers, and then costs no message. And since libfabric can't
/// cancel a copy, that endpoint is replaced when an unwanted one doesn't end. No more is posted
/// meanwhile, so other peers' operations end first, and the rest go on afterwards.
///
/// A write that can be injected has no completion. The endpoint's counter covers those of all
/// channels at once, whenever it has caught up with all that was written.
class Copier {
public:
    /// How long a peer may leave unwanted copies unanswered. One that computes answers far sooner.
    static constexpr ucs::Duration patience = std::chrono::seconds(1);

    explicit Copier(const Fabric& fabric) noexcept;
    ~Copier();

    /// Gives posted, done for a short write, busy, or an error.
    uct::Status begin(Copies& copies, const Description& described) noexcept;

    /// Whether all of the first `count` operations have ended, and been reported.
    bool has_copied(Copies& copies, std::uint32_t count) noexcept;

    /// Drops its completion. Its memory may be touched until `is_unwinding` turns false.
    void cancel(Operation& operation) noexcept;
    bool is_unwinding() const noexcept { return cancelled_in_place_ != 0; }

    /// The peer has closed a region, or all its windows from before `Copies::recalls`.
    void revoke(Copies& copies, std::uint32_t region) noexcept;
    void recall(Copies& copies) noexcept;

    /// Before a channel goes.
    void forget(Copies& copies) noexcept;

    /// A counter can't tell whose write is late or has failed, which matters from now on.
    void stop_counting() noexcept { may_count_ = false; }

    bool is_busy() const noexcept {
        return !parts_.empty() || !counting_.empty() || !blocked_.empty() || is_paused();
    }

    /// True if anything has ended.
    bool poll() noexcept;
    void keep_up() noexcept;

    bool has_reports() const noexcept { return !ended_.empty(); }
    std::pair<uct::Completion*, uct::Status> take_report() noexcept;

private:
    /// What the provider has of an operation.
    struct Part : Posted, ucs::ListHook<> {
        Operation* operation;
    };

    bool open() noexcept;
    uct::Status prepare(Operation& operation) noexcept;
    bool pin_runs(Operation& operation) noexcept;
    void post_waiting(Copies& copies) noexcept;
    ssize_t post_counted(Operation& operation, const Place& place) noexcept;
    ssize_t post_part(Operation& operation, const Place& place) noexcept;
    void on_event(const Endpoint::Event& event) noexcept;
    static uct::Status status_for(int error, bool revoked) noexcept;
    bool is_posted(const void* context) noexcept;
    void end_part(Part& part, int error) noexcept;
    void stop(Operation& operation, uct::Status status) noexcept;
    void give_up(Operation& operation, uct::Status status) noexcept;
    void end(Operation& operation) noexcept;
    void destroy(Operation& operation) noexcept;

    bool has_counted_all() const noexcept;
    void settle_counted(bool all_known) noexcept;
    bool is_paused() const noexcept { return unwanted_ != 0 || doubts_counted_ || spoiled_; }
    void be_patient() noexcept;
    void replace_endpoint() noexcept;

    const Fabric& fabric_;
    std::optional<Endpoint> endpoint_;
    bool unusable_ = false;
    BufferPool buffers_;
    ucs::ObjectPool<Operation> operations_;
    ucs::ObjectPool<Part> spare_parts_;

    ucs::List<Copies> users_;
    ucs::SlotMap<Copies> by_token_;
    ucs::List<Copies, InTurn> blocked_;
    ucs::List<Part> parts_;
    ucs::List<Operation, InTurn> ended_;

    bool may_count_ = true;
    ucs::List<Copies, Counting> counting_;
    std::uint64_t writes_ = 0;
    std::uint64_t counted_writes_ = 0;
    std::uint64_t failed_writes_ = 0; ///< those whose failure has been traced to them
    bool flush_waits_ = false;        ///< for the counter, so writes must let it catch up

    std::size_t unwanted_ = 0; ///< such operations that have parts
    std::size_t cancelled_in_place_ = 0;
    bool doubts_counted_ = false;  ///< a counted write may never end
    bool spoiled_ = false;         ///< after a failure, the counter and a connection are in doubt
    uct::RunningClock paused_for_; ///< since the last sign of life
};

} // namespace weft::ofi
