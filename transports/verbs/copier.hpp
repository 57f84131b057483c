#pragma once

#include "transports/verbs/rc_resources.hpp"

namespace weft::verbs {

/// One RDMA read, write or atomic, from its call to its report.
struct Operation : ucs::ListHook<> {
    /// Up to this, a copy costs less than pinning.
    static constexpr std::size_t most_staged = max_payload;

    /// Of the bytes of `local` from `offset` on. Null if they can't be pinned. Neither needs the
    /// port's lock.
    static std::unique_ptr<Operation> to_copy(DeviceMemory& memory, uct::Direction direction,
                                              const uct::Region& local, std::size_t offset,
                                              std::size_t max_piece) noexcept;
    static std::unique_ptr<Operation> to_apply(const uct::DeviceAtomic& atomic,
                                               std::uint64_t& before) noexcept;

    ~Operation() { unlink(); }

    bool is_staged() const noexcept { return pieces.empty(); }

    uct::Direction direction = uct::Direction::read;
    std::optional<uct::DeviceAtomic> atomic;
    std::uint64_t address = 0;
    std::uint32_t key = 0;
    std::optional<std::uint16_t> withdrawals; ///< if it reads a window: see `WindowWords`
    uct::Completion* completion = nullptr;    ///< null if none is wanted, or no longer

    // A short operation goes through a registered buffer, and a short write is kept until it has
    // arrived.
    uct::Slice local;
    Buffers kept;
    const Buffer* buffer = nullptr;

    // A long operation uses the caller's memory.
    std::vector<ibv_sge> pieces;
    std::vector<SharedPin> pins;
    std::size_t pieces_posted = 0;
    std::size_t bytes_posted = 0;

    std::uint32_t serial = 0;
    std::uint16_t last_request = 0;
    std::uint8_t failures = 0;
    bool cancelled = false;
    bool ended = false;
    uct::Status status = UCS_OK;
};

/// A channel's RDMA operations. They have a queue pair of their own, made at first use: they don't
/// hold messages up, and a bad key, which kills a queue pair, costs no message. After that the
/// copier gets another and repeats the operations that were not at fault.
class Copier : public ucs::ListHook<> {
public:
    Copier(RcResources& resources, RcChannel& channel) noexcept
        : resources_(resources), channel_(channel) {}
    ~Copier();

    bool has_room() const noexcept { return count_ < 1024; }
    bool has_waiting() const noexcept { return !waiting_.empty(); }
    void add(std::unique_ptr<Operation> operation) noexcept;

    /// Posts what it can. False if something waits for room.
    bool post(Connection& connection) noexcept;

    /// Ends what has completed.
    void on_retired(Connection& connection) noexcept;

    /// The queue pair has been destroyed. With `verdict`, the oldest operation has failed, and the
    /// peer has ignored all later ones.
    void start_over(std::optional<uct::Status> verdict) noexcept;

    /// Drops its completion. Gives its serial if the device may yet touch its memory.
    std::optional<std::uint32_t> cancel(Operation& operation) noexcept;
    bool is_posted(std::uint32_t serial) const noexcept;

    std::uint32_t begun() const noexcept { return begun_; }
    bool has_reported(std::uint32_t count) const noexcept;
    void request_completion() noexcept { must_signal_ = !posted_.empty() || !waiting_.empty(); }

    fabric::Report take_report() noexcept;
    uct::Status take_late_error() noexcept { return std::exchange(late_error_, UCS_OK); }

private:
    bool must_await_writes(const Connection& connection, const Operation& operation) const noexcept;
    bool describe_next(Connection& connection, ibv_send_wr& request,
                       std::span<ibv_sge, QueuePair::most_pieces> pieces) noexcept;
    bool stage(Connection& connection, Operation& operation, ibv_send_wr& request,
               ibv_sge& piece) noexcept;
    void end(Operation& operation, uct::Status status) noexcept;
    void destroy(Operation& operation) noexcept;

    RcResources& resources_;
    RcChannel& channel_;

    // Owned, and in order. The first that waits may be posted in part.
    ucs::List<Operation> ended_;
    ucs::List<Operation> posted_;
    ucs::List<Operation> waiting_;

    std::size_t count_ = 0;
    std::uint32_t begun_ = 0;

    /// After a failure of unknown cause, those up to this go one at a time, so that the one with a
    /// bad key can't fail the others again.
    std::optional<std::uint32_t> last_suspect_;

    bool must_signal_ = false;  ///< somebody waits for the completion of what is posted
    bool must_confirm_ = false; ///< a signalled request must follow; see `must_confirm_read`
    uct::Status late_error_ = UCS_OK;
};

} // namespace weft::verbs
