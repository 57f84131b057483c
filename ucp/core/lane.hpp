#pragma once

#include "ucp/config/plan.hpp"
#include "ucp/core/failover.hpp"
#include "ucp/datatype/cursor.hpp"
#include "ucp/wire/profile_steps.hpp"

namespace weft::ucp {

class Peer;

/// Has a way to a peer that is taken only if no route connects: the socket of an introduction.
class LastResort {
public:
    /// Null if it is gone, or has been taken. Throws `std::bad_alloc`.
    virtual uct::Channel* take_channel() = 0;

protected:
    ~LastResort() = default;
};

/// The channel that carries a peer's ordered messages: how it is chosen, greeted and lost, and the
/// calls that put one message on it. It is a part of its `Peer`, and owns that peer's `Paths`.
/// Nothing here waits: a call that finds no room gives false, and `SendQueues` tries again.
class Lane final : private Paths::Owner {
public:
    /// There is no channel yet. Throws `std::bad_alloc`.
    explicit Lane(Peer& peer);

    uct::Channel& channel() const noexcept { return paths.lane(); }
    const Plan& plan() const noexcept { return *plan_; }

    /// What the lane's messages are given to, in place of the channel.
    uct::Channel& outlet() const noexcept { return paths.outlet(); }

    /// Null until a channel that can fail over has been used. The second makes it if need be, and
    /// throws `std::bad_alloc`.
    Failover* find_failover() const noexcept { return failover_.get(); }
    Failover& failover();

    /// The same for a channel that has failed, perhaps before either hello. Null if there is no
    /// need or no memory.
    Failover* failover_for(const uct::Channel& lost) noexcept;

    /// Only once there is a channel.
    Traffic& traffic() const noexcept { return *traffic_; }

    /// Makes a channel the lane. Throws `std::bad_alloc`, and then has changed nothing.
    void use(uct::Channel& channel);

    /// Connects without waiting for something to send.
    void connect_now() noexcept;

    /// While this is true, the peer stays on its worker's backlog, and `go_on_connecting` is
    /// called.
    bool is_connecting() const noexcept {
        return state_ == State::greeting || state_ == State::connecting;
    }
    void go_on_connecting() noexcept;

    /// Moves a lane that is connecting, or has no channel yet, to that channel. False if there is
    /// none.
    bool fall_back_on(LastResort& resort) noexcept;

    /// One of the peer's channels has brought its hello, and so works.
    void on_hello(uct::Channel& channel) noexcept;

    /// One of them has failed, and has left the paths. Gives the peer's status if that is its end.
    std::optional<Status> lose(const uct::Channel& channel, Status status) noexcept;

    /// No channel is left, and none will come. Gives the peer's status.
    Status give_up(const Failover::Defeat& defeat) noexcept;

    /// Whether a send has to wait until its bytes are safe from this process's death.
    ///
    /// An acknowledgement would cost each send a round trip, and matters only if a packet is lost
    /// and this process dies before it is repeated. So only a peer with error handling waits for
    /// it.
    bool awaits_transmission() const noexcept {
        const uct::Durability durability = plan_->attributes.durability;
        return durability == uct::Durability::when_transmitted ||
               (durability == uct::Durability::when_acknowledged &&
                (paths.is_guarded() || uct::is_connecting(channel())));
    }

    // Sending.

    /// Sends one message, whose payload `fill` writes and sizes.
    template <wire::Header Header, class Fill>
    bool try_send(const Header& header, std::size_t capacity, Fill&& fill) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, capacity);
        const bool sent = greet() && send_now(header, capacity, fill);
        if (!sent)
            profiled.discard();
        return sent;
    }

    /// The same for a payload that needs no packing.
    template <wire::Header Header>
    bool try_send_copy(const Header& header, ucs::Bytes payload) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, payload.size());
        const bool sent = greet() && outlet().send_copy(static_cast<uct::Kind>(Header::kind),
                                                        ucs::bytes_of(header), payload);
        if (!sent)
            profiled.discard();
        return sent;
    }

    /// The same with no payload.
    template <wire::Header Header>
    bool try_send(const Header& header) noexcept {
        return try_send_header(Header::kind, ucs::bytes_of(header));
    }
    bool try_send_header(wire::Kind kind, ucs::Bytes header) noexcept;

    /// The same for a message that can be taken back. Only if the channel has `uct::Recall`.
    template <wire::Header Header>
    uct::Recall::Offer try_send_recallable(const Header& header, ucs::Bytes payload) noexcept {
        return greet() ? channel().capabilities().recall->send_recallable(
                             static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header), payload)
                       : uct::Recall::Offer::refused;
    }

    /// `try_send` without the hello or the profile. Only after `Peer::clear_to_send` gave true.
    template <wire::Header Header, class Fill>
    [[gnu::always_inline]] bool send_now(const Header& header, std::size_t capacity,
                                         Fill&& fill) noexcept {
        const uct::Reservation room = outlet().reserve(sizeof header, capacity);
        if (!room) [[unlikely]]
            return false;
        const std::size_t size = fill(room.payload);
        std::memcpy(room.header, &header, sizeof header);
        outlet().commit(static_cast<uct::Kind>(Header::kind), sizeof header, size);
        return true;
    }

    /// Sends the next of `data` from where it lies. Only if the lane gathers.
    template <wire::Divisible Header>
    bool try_send_from(const Header& header, Cursor& data) noexcept {
        return greet() && !paths.is_held() &&
               send_from(channel(), *traffic_, header, data, SIZE_MAX) != 0;
    }

    /// The same on any channel that has been greeted. Gives the bytes sent. `data` is the cursor of
    /// an attached request, since a journal may borrow its bytes until that ends.
    template <wire::Divisible Header>
    static std::size_t send_from(uct::Channel& channel, Traffic& counts, const Header& header,
                                 Cursor& data, std::size_t limit) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, 0);
        constexpr auto kind = static_cast<uct::Kind>(Header::kind);
        // The memory that a get reads may be unmapped at any time, so it is not lent.
        const void* lender = Header::kind == wire::Kind::got ? nullptr : &data;
        std::size_t size = 0;
        // A peer that has lost its lane has neither, while its other channels are read to their
        // ends.
        if (Journal* journal = Journal::of(channel))
            size = journal->send_from(kind, ucs::bytes_of(header), data.next(limit), lender);
        else if (uct::Gather* gather = channel.capabilities().gather)
            size = gather->send_from(kind, ucs::bytes_of(header), data.next(limit));
        profiled.set_bytes(size);
        if (size == 0)
            profiled.discard();
        data.skip(size);
        counts.add(0, size);
        return size;
    }

    /// Each forwards to the channel's capability, and does nothing if the channel lacks it.
    void expect_more() const noexcept {
        if (uct::TransmitQueue* queue = channel().capabilities().transmit_queue)
            queue->expect_more();
    }
    std::optional<std::size_t> spare_buffers() const noexcept {
        const uct::SharedMemory* shared = channel().capabilities().shared_memory;
        return shared != nullptr ? shared->spare_buffers() : std::nullopt;
    }
    void keep_next_in_ring() const noexcept {
        if (uct::SharedMemory* shared = channel().capabilities().shared_memory)
            shared->keep_next_in_ring();
    }
    void wake_peer() const noexcept {
        if (uct::SharedMemory* shared = channel().capabilities().shared_memory)
            shared->wake_peer();
    }

private:
    /// idle → greeting → connecting → open. Any step may be skipped, and none goes back.
    enum class State : std::uint8_t {
        idle,       ///< Nothing has been sent.
        greeting,   ///< It is to connect, and the channel has had no room for our hello.
        connecting, ///< The channel has taken our hello, and has not connected yet.
        open,
    };

    /// Whether our hello has been taken, now if not before.
    bool greet() noexcept { return state_ >= State::connecting || send_hello(); }
    Journal::Watcher& watcher() override { return failover(); }
    bool send_hello() noexcept;
    void note_if_connected() noexcept;
    void change_to(uct::Channel& successor) noexcept;
    std::optional<Status> lose_attempt(const uct::Channel& channel) noexcept;
    std::optional<Status> lose_connection(const uct::Channel& channel, Status status) noexcept;
    void begin_ending(Status status, std::string_view reason) noexcept;

    Peer& peer_;
    const Plan* plan_;
    State state_ = State::idle;
    Status loss_ = UCS_OK; ///< why the first connected channel was lost
    Traffic* traffic_ = nullptr;
    std::unique_ptr<Failover> failover_;

public:
    Paths paths;
    LastResort* last_resort = nullptr; ///< It clears this before it goes.
};

} // namespace weft::ucp
