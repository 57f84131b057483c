#pragma once

#include "transports/fabric/backoff.hpp"
#include "transports/fabric/port.hpp"
#include "transports/ofi/requests.hpp"
#include "transports/ofi/write_counter.hpp"
#include "ucs/pool.hpp"

namespace weft::ofi {

class Copies;
struct OfCopies;
struct InTurn;

/// A read, a write or an atomic, as its caller describes it. An atomic reads its old value.
struct Description {
    bool is_write() const noexcept { return direction == uct::Direction::write; }

    uct::Direction direction = uct::Direction::read;
    std::optional<uct::DeviceAtomic> atomic;
    uct::Slice local;
    std::uint64_t address = 0;
    std::uint64_t key = 0;
    std::uint32_t region = 0;  ///< zero for an exposed buffer
    std::uint32_t recalls = 0; ///< the peer's count of recalls when it exposed the buffer
    uct::Completion* completion = nullptr; ///< null if none is wanted, or no longer
};

/// A read, a write or an atomic, from its call to its report.
struct Operation : Description, ucs::ListHook<OfCopies>, ucs::ListHook<InTurn> {
    /// Up to this length, the data goes through one of the copier's buffers.
    static constexpr std::size_t most_staged = 8 * ucs::KiB;

    Copies* owner = nullptr; ///< null once its channel is gone
    PoolBuffer* staged = nullptr;
    std::vector<SharedPin> pins; ///< one for each run of `local`, if the provider wants them

    uct::RegionWalker walker;
    std::size_t runs_posted = 0;
    std::size_t bytes_posted = 0;
    unsigned parts = 0; ///< how many requests the provider has of it
    std::uint32_t serial = 0;
    uct::Status status = UCS_OK;
    bool unwanted = false; ///< no more of it is posted, and what has been may never end
    bool revoked = false;
    bool cancelled = false;
    bool ended = false;
};

/// A channel's share of its port's copier.
class Copies : public ucs::ListHook<>, public ucs::ListHook<InTurn> {
public:
    explicit Copies(const std::string& peer_name) noexcept : peer_name_(peer_name) {}

    bool has_room() const noexcept { return count_ < 1024; }
    std::uint32_t begun() const noexcept { return begun_; }

    /// Whether a buffer that was exposed before recall number `count` may still be being read.
    bool reads_before(std::uint32_t count) noexcept;

    uct::Status take_late_error() noexcept { return std::exchange(writes_.late_error, UCS_OK); }

    /// How often the peer has recalled its exposed buffers, which withdraws them all. A read of a
    /// buffer from before the last recall fails, even if the read has ended.
    std::uint32_t recalls = 0;

private:
    friend class Copier;

    const std::string& peer_name_;
    std::optional<fi_addr_t> peer_; ///< in the copier's present endpoint
    ucs::SlotId token_ = ucs::SlotId::none;

    ucs::List<Operation, OfCopies> operations_; ///< all that are not reported, in order
    ucs::List<Operation, InTurn> waiting_;
    fabric::Backoff backoff_;
    std::size_t count_ = 0;
    std::uint32_t begun_ = 0;
    WriteRecord writes_;
};

/// A port's one-sided operations. Every call needs the port's lock.
///
/// They have an endpoint of their own, made at first use and polled only while it has any. A bad
/// key breaks a connection on most providers, and then costs no message. And since libfabric can't
/// cancel a copy, that endpoint is replaced when an unwanted one doesn't end. No more is posted
/// meanwhile, so other peers' operations end first, and the rest go on afterwards.
class Copier {
public:
    /// How long a peer may leave unwanted copies unanswered. One that computes answers far sooner.
    static constexpr ucs::Duration abort_timeout = std::chrono::seconds(1);

    Copier(const Fabric& fabric, fabric::Port& port) noexcept;
    ~Copier();

    /// Gives posted, done for a short write, busy, or an error.
    uct::Status begin(Copies& copies, const Description& described) noexcept;

    /// Whether all of the first `count` operations have ended, and been reported.
    bool has_copied(Copies& copies, std::uint32_t count) noexcept;

    /// Drops its completion. Its memory may be touched until `is_unwinding` turns false.
    void cancel(Operation& operation) noexcept;
    bool is_unwinding() const noexcept { return cancelled_in_place_ != 0; }

    /// The peer has closed a region, or all its exposed buffers from before `Copies::recalls`.
    void revoke(Copies& copies, std::uint32_t region) noexcept;
    void recall(Copies& copies) noexcept;

    /// Cancels all operations of a channel that is about to be deleted.
    void forget(Copies& copies) noexcept;

    /// Gives every later write a completion. A guarded channel needs that, since a counter can't
    /// tell whose write is late or has failed.
    void stop_counting() noexcept { may_count_ = false; }

    bool is_busy() const noexcept {
        return !parts_.empty() || writes_.has_uncovered() || !blocked_.empty() || is_paused();
    }

    /// True if anything has ended.
    bool poll() noexcept;
    void keep_up() noexcept;

    fabric::Report take_report() noexcept;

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
    bool is_posted(const void* context) noexcept;
    void end_part(Part& part, int error) noexcept;
    void stop(Operation& operation, uct::Status status) noexcept;
    void give_up(Operation& operation, uct::Status status) noexcept;
    void end(Operation& operation) noexcept;
    void destroy(Operation& operation) noexcept;

    bool has_counted_all() const noexcept;
    bool is_paused() const noexcept { return unwanted_ != 0 || writes_.is_in_doubt() || spoiled_; }
    void restart_timeout() noexcept;
    void replace_endpoint() noexcept;

    const Fabric& fabric_;
    fabric::Port& port_;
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

    WriteCounter writes_;
    bool may_count_ = true;

    std::size_t unwanted_ = 0;           ///< unwanted operations that the provider has parts of
    std::size_t cancelled_in_place_ = 0; ///< those of them that use the caller's memory
    bool spoiled_ = false; ///< a failure has put the counter and a connection in doubt
    fabric::RunningClock paused_for_{ucs::now()}; ///< since the provider last ended anything
};

} // namespace weft::ofi
