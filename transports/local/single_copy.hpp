#pragma once

#include "transports/local/copy_batch.hpp"
#include "ucs/arbiter.hpp"
#include "ucs/pool.hpp"
#include "uct/remote_access.hpp"

namespace weft::local {

/// The defaults are for `self`. Shared memory has settings.
struct CopyLimits {
    std::size_t segment_size = 256 * ucs::KiB; ///< bytes in one turn's system call
    unsigned max_iov = 1024;
    unsigned quota = 1; ///< segments per peer in one round
    unsigned pool_grow = 16;
    unsigned pool_limit = 65536;
};

/// A copy that we lead, one that we assist, or a flush that is waiting for its turn.
struct CopyJob : ucs::ListHook<> {
    enum class Role : std::uint8_t { lead, assist, flush };

    Role role = Role::lead;
    Direction direction = Direction::read;
    bool assisted = false;
    uct::Status status = UCS_OK;
    std::uint64_t serial = 0;
    std::size_t copies_ahead = 0; ///< of a flush: earlier copies that have not ended
    uct::Completion* completion = nullptr;
    CopyState state;
    CopyEnds ends;
    Extent todo; ///< bytes that are this side's to copy
};

/// The single-copy work of one port: a pool of jobs, and an arbiter that gives each peer its turn.
class CopyEngine {
public:
    CopyEngine(const CopyLimits& limits, std::span<StateWord> own_states);

    bool idle() const noexcept { return arbiter_.empty(); }
    unsigned progress() noexcept { return idle() ? 0 : arbiter_.dispatch(limits_.quota); }

private:
    friend class CopyQueue;

    CopyLimits limits_;
    StateTable states_;
    ucs::ObjectPool<CopyJob> jobs_;
    ucs::Arbiter arbiter_;
    CopyBatch batch_;
};

/// Single copy to and from one peer. Each turn copies one segment, which may span several
/// transfers: first what only this side can do, then assistance, and only then the halves that
/// the peer was expected to do. So each half of a buffer tends to stay with one core.
class CopyQueue final : public uct::RemoteAccess,
                        private uct::Assistance,
                        private ucs::Arbiter::Group {
public:
    /// The engine, the address space and the peer's state words outlive the queue.
    CopyQueue(CopyEngine& engine, AddressSpace& space, std::span<StateWord> peer_states) noexcept
        : engine_(engine), space_(space), peer_states_(peer_states) {}
    ~CopyQueue();

    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void withdraw(const uct::RemoteBuffer& buffer) noexcept override;
    bool usable() const noexcept override { return !space_.refused(); }
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;
    uct::Status transfer(Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;
    uct::Status transfer_list(Direction direction, const uct::Region& local,
                              const uct::Region& remote,
                              uct::Completion& completion) noexcept override;
    void cancel(uct::Completion& completion) noexcept override;
    uct::Assistance* assistance() noexcept override { return this; }

    /// As in `uct::Channel`.
    uct::Status flush(uct::Completion& completion) noexcept;

private:
    using Jobs = ucs::List<CopyJob>;

    uct::Status lead_read(const uct::RemoteBuffer& source, const uct::Region& target,
                          uct::Completion& completion) noexcept override;
    uct::RemoteBuffer describe(const uct::Region& target) const noexcept override;
    void assist_read(const uct::RemoteBuffer& own, const uct::Region& source,
                     const uct::RemoteBuffer& target) noexcept override;
    uct::Status lead_transfer(Direction direction, const uct::Region& local, std::uint64_t address,
                              const uct::RemoteBuffer& own,
                              uct::Completion& completion) noexcept override;
    void assist_transfer(Direction direction, const uct::Region& local,
                         const uct::RemoteBuffer& remote) noexcept override;

    ucs::Arbiter::Step serve() noexcept override;
    CopyJob* start(CopyJob::Role role, Jobs& queue, uct::Completion* completion) noexcept;
    uct::Status copy_alone(Direction direction, CopyEnds ends,
                           uct::Completion& completion) noexcept;
    uct::Status lead(Direction direction, CopyState state, CopyEnds ends, std::size_t offset,
                     bool assisted, uct::Completion& completion) noexcept;
    void help(Direction direction, CopyState state, CopyEnds ends) noexcept;
    CopyState own_state(const uct::RemoteBuffer& buffer, std::size_t length) const noexcept;
    std::optional<CopyState> peer_state(const uct::RemoteBuffer& buffer,
                                        std::size_t length) const noexcept;
    std::size_t share_of_turn(const CopyJob& job, std::size_t budget) const noexcept;
    bool lead_segment() noexcept;
    bool assist_segment() noexcept;
    bool take_over_segment() noexcept;
    bool reap() noexcept;
    void complete(CopyJob& job, uct::Status status) noexcept;
    void discard(CopyJob& job) noexcept;
    void stop_assistance(CopyJob& job) noexcept;

    CopyEngine& engine_;
    AddressSpace& space_;
    std::span<StateWord> peer_states_;
    Jobs leading_;  ///< led copies with bytes of their own to copy
    Jobs settling_; ///< those whose second half is claimed by the peer, or by nobody yet
    Jobs ended_;    ///< those whose completion is due
    Jobs assisting_;
    Jobs flushes_;
    std::uint64_t next_serial_ = 0;
    std::size_t led_ = 0;
};

} // namespace weft::local
