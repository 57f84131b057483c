#pragma once

#include "transports/local/single_copy.hpp"
#include "transports/shm/doorbell.hpp"
#include "transports/shm/memory.hpp"
#include "transports/shm/peer_process.hpp"
#include "transports/shm/segment.hpp"
#include "uct/channel.hpp"

#include <memory>
#include <optional>

namespace weft::shm {

/// The transport's own messages. They travel on the shared queue, which orders them.
enum ControlKind : uct::Kind {
    introduce = uct::first_transport_kind, ///< a writer's first message: its `PortAddress`
    enter_ring,                            ///< what follows is in the ring with this index
    leave_ring,                            ///< that ring holds my last messages; then it is free
};

/// What the channels of a port have in common.
struct Home {
    uct::Attributes attributes;
    PortAddress address;
    local::CopyEngine copies;
    Doorbell doorbell;
    local::RingWriter* last_writer = nullptr; ///< of a payload, while it has lines to prepare
};

/// The sending side of a pair of ports. It starts on the peer's shared queue, takes one of the
/// peer's rings once it is busy, and gives the ring back when it has been idle for a while.
class ShmChannel final : public uct::Channel {
public:
    ShmChannel(Home& home, const PortAddress& peer) noexcept;
    ~ShmChannel();

    /// Maps the peer's segment. Until that has worked the channel only receives. Throws
    /// `ucs::Error` with the reason.
    void attach();
    bool attached() const noexcept { return segment_.has_value(); }

    const PortAddress& peer() const noexcept { return peer_; }

    /// Only once attached.
    const PortCard& peer_card() const noexcept { return segment_->card(); }

    /// A message to the peer is likely to follow at once.
    void expect_send() const noexcept {
        if (in_ring_)
            ring_.prepare_cell();
    }

    void tick() noexcept;

    const uct::Attributes& attributes() const noexcept override { return attributes_; }
    std::string describe_peer() const override;
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    uct::BulkCopy* bulk() noexcept override;
    uct::RemoteMemory open_key(ucs::Bytes key, std::uint64_t address, std::size_t length) override;
    uct::Status flush(uct::Completion& completion) noexcept override;
    void cancel(uct::Completion& completion) noexcept override;

private:
    struct SingleCopy {
        SingleCopy(local::CopyEngine& engine, const Segment& segment, SysvId token) noexcept
            : process(segment.card(), token), queue(engine, process, segment.copy_states()) {}

        PeerProcess process;
        local::CopyQueue queue;
    };

    uct::Reservation reserve_without_ring(std::size_t header_size,
                                          std::size_t payload_size) noexcept;
    bool send_control(ControlKind kind, ucs::Bytes header) noexcept;
    bool take_ring() noexcept;
    void wake_peer() noexcept;

    bool in_ring_ = false;
    bool peer_wakeable_ = false;
    bool introduced_ = false;
    local::RingWriter ring_;
    SharedQueueWriter queue_;

    unsigned queued_messages_ = 0; ///< since the last tick or try for a ring
    unsigned idle_ticks_ = 0;
    std::uint32_t cell_at_last_tick_ = 0;

    Home& home_;
    PortAddress peer_;
    uct::Attributes attributes_;
    std::optional<Segment> segment_;
    std::unique_ptr<SingleCopy> single_copy_; ///< made at first use; reads the segment's words
    std::unique_ptr<PeerMemory> memory_;      ///< made at first use
};

} // namespace weft::shm
