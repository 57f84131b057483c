#pragma once

#include "transports/local/single_copy.hpp"
#include "transports/shm/cache_gauge.hpp"
#include "transports/shm/doorbell.hpp"
#include "transports/shm/memory.hpp"
#include "transports/shm/peer_process.hpp"
#include "transports/shm/segment.hpp"
#include "uct/port.hpp"

#include <memory>
#include <optional>

namespace weft::shm {

/// The transport's own messages. They travel on the shared queue, which orders them.
enum ControlKind : uct::Kind {
    introduce = uct::first_transport_kind, ///< a writer's first message: its `PortAddress`
    enter_ring,                            ///< what follows is in the ring with this index
    leave_ring,                            ///< that ring holds my last messages; then it is free
};

class ShmChannel;

/// What the channels of a port have in common.
struct PortShared {
    const Segment& segment;
    uct::Attributes attributes;
    PortAddress address;
    local::CopyEngine copies;
    Doorbell doorbell;
    std::optional<bool> bypass_cache;
    Wakeable wakeable = Wakeable::never;
    uct::Attributes without_single_copy = attributes; ///< for a peer that allows none
    ShmChannel* last_writer = nullptr; ///< the last that was called to write to a ring

    /// Where a payload is packed that then goes past the caches. It is not touched before.
    std::unique_ptr<std::byte[]> scratch =
        std::make_unique_for_overwrite<std::byte[]>(local::max_ring_payload);
};

/// The sending side of a pair of ports. It starts on the peer's shared queue, takes one of the
/// peer's rings once it is busy, and gives the ring back when it has been idle for a while.
class ShmChannel final : public uct::Channel, private uct::SharedMemory, private uct::Recall {
public:
    ShmChannel(PortShared& shared, const PortAddress& peer) noexcept;
    ~ShmChannel();

    /// Maps the peer's segment. Until that has worked the channel only receives. Throws
    /// `ucs::Error` with the reason.
    void attach();
    bool attached() const noexcept { return segment_.has_value(); }

    const PortAddress& peer() const noexcept { return peer_; }

    /// Only once attached.
    const PortCard& peer_card() const noexcept { return segment_->card(); }

    /// Prefetches the ring's next cell, or two if `doubled`, for a send that is likely to follow.
    void expect_send(bool doubled) const noexcept {
        if (in_ring_)
            ring_.prepare_cells(doubled);
    }

    /// While idle, the port prefetches the ring's next cache lines for writing, on `last_writer`
    /// only.
    bool has_lines_to_prepare() const noexcept { return ring_.has_lines_to_prepare(); }
    void prepare() noexcept { ring_.prepare(!bypassing_); }

    /// The peer has begun or ceased to write to a ring of this port.
    void note_inbound_ring(std::optional<std::uint32_t> index) noexcept;

    /// Hands a message with `bounced_flag` to the receiver, and keeps its buffer.
    bool deliver_bounced(const uct::Message& message, uct::Receiver& receiver) noexcept;

    /// Whether the peer is yet to read a recallable message, or one in a bounce buffer of this
    /// port's segment. The channel keeps its ring until then, so as to know when.
    bool awaits_reader() const noexcept { return holding_mark_ && !has_read(*holding_mark_); }

    void tick() noexcept;

    const uct::Attributes& attributes() const noexcept override { return *attributes_; }
    std::string describe_peer() const override;
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    bool send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept override;
    void wake_peer() noexcept override;
    bool prefers_ring() noexcept override { return in_ring_ && long_gauge_.wants_long_message(); }
    std::optional<std::size_t> spare_buffers() const noexcept override {
        return in_ring_ ? std::optional(bounce_.size()) : std::nullopt;
    }
    bool has_room_for(std::size_t length, bool ring_only) noexcept override;
    void keep_next_in_ring() noexcept override { next_ring_only_ = true; }
    bool has_peer_left() const noexcept override { return !ucs::SysvMapping::exists(peer_.token); }
    uct::RemoteAccess* remote_access() noexcept override;
    uct::RemoteMemory open_key(ucs::Bytes key, std::uint64_t address, std::size_t length) override;
    uct::Status flush(uct::Completion& completion) noexcept override;

private:
    struct SingleCopy {
        SingleCopy(local::CopyEngine& engine, const Segment& segment, ucs::SysvId token) noexcept
            : process(segment.card(), token), queue(engine, process, segment.copy_states()) {}

        PeerProcess process;
        local::CopyQueue queue;
    };

    Offer send_recallable(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept override;
    std::uint32_t mark() const noexcept override { return ring_.position().cell(); }
    std::size_t worthwhile_length() const noexcept override;
    bool has_read(std::uint32_t mark) const noexcept override;
    Outcome recall(Handler& handler) noexcept override;

    bool can_bounce(std::size_t header_size, std::size_t payload_size) const noexcept;
    std::byte* address_of(const BounceBuffer& buffer) const noexcept;
    uct::Reservation reserve_bounced(std::size_t header_size, std::size_t payload_size) noexcept;
    uct::Reservation reserve_in_ring(std::size_t header_size, std::size_t payload_size) noexcept;
    void commit_bounced(uct::Kind kind, std::size_t header_size, std::size_t payload_size) noexcept;
    void add_bounce_buffer() noexcept;
    bool send_reserved(uct::Reservation room, uct::Kind kind, ucs::Bytes header,
                       ucs::Bytes payload) noexcept;
    bool send_doubled(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept;
    uct::Reservation reserve_without_ring(std::size_t header_size,
                                          std::size_t payload_size) noexcept;
    bool send_control(ControlKind kind, ucs::Bytes header) noexcept;
    void bypass_caches(const std::byte* payload, std::size_t size) noexcept;
    bool move_to_ring_if_busy() noexcept;
    bool take_ring() noexcept;
    void forget_ring() noexcept;
    bool sent_in_cells() noexcept;
    void wake_for_message() noexcept;
    void wake_if_armed() noexcept;

    bool in_ring_ = false;
    bool peer_wakeable_ = false;
    bool introduced_ = false;
    bool next_ring_only_ = false; ///< The next payload is for the ring's own data area.
    bool bypassing_ = false;      ///< the last payload went past the caches
    local::RingWriter ring_;
    CacheGauge short_gauge_;
    CacheGauge long_gauge_;
    std::byte* bypassed_ = nullptr;    ///< the reserved payload's place, while it is in the scratch
    std::byte* bounce_slot_ = nullptr; ///< in the reserved cell, if the payload goes in a buffer
    BounceStack bounce_;
    std::uint16_t buffers_issued_ = 0; ///< how many of the ring's bounce buffers circulate
    std::uint64_t bounced_since_growth_ = 0;
    /// The ring position that the peer must read up to before this channel may leave the ring.
    std::optional<std::uint32_t> holding_mark_;
    std::optional<std::uint32_t> inbound_ring_;
    SharedQueueWriter queue_;

    unsigned queued_messages_ = 0; ///< since the last tick or try for a ring
    unsigned idle_ticks_ = 0;
    std::uint32_t ring_index_ = 0;
    const std::atomic<bool>* peer_away_ = nullptr; ///< null unless the peer has a progress thread
    std::uint32_t cell_at_last_tick_ = 0;

    PortShared& shared_;
    PortAddress peer_;
    const uct::Attributes* attributes_;
    std::optional<Segment> segment_;
    std::unique_ptr<SingleCopy> single_copy_; ///< made at first use; reads the segment's words
    std::unique_ptr<PeerMemory> memory_;      ///< made at first use
};

} // namespace weft::shm
