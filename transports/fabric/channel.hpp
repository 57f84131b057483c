#pragma once

#include "transports/fabric/liveness.hpp"
#include "transports/fabric/wire.hpp"

#include <atomic>
#include <cassert>
#include <string>

namespace weft::fabric {

class Port;
struct Scheduled;
struct InTable;

/// How long a channel waits for the peer's last frames, once it has nothing else to do.
constexpr ucs::Duration goodbye_timeout = std::chrono::milliseconds(250);

/// What every channel over a fabric does, whatever the device: it queues messages until it has
/// connected, keeps credit, knows what has been acknowledged, watches the peer's liveness and says
/// goodbye. A subclass makes frames arrive once and in order: `LossyChannel` or `LosslessChannel`.
///
/// Its port owns it. The port's owner and the service thread both work on it, so the methods of the
/// `uct` interfaces take the port's lock, and all others need that lock.
class Channel : public uct::Channel,
                public uct::ConnectionControl,
                public uct::TransmitQueue,
                public uct::Recovery,
                public ucs::ListHook<Scheduled>,
                public ucs::ListHook<InTable> {
public:
    virtual ~Channel();

    const uct::Attributes& attributes() const noexcept final { return attributes_; }
    std::string_view failure_reason() const noexcept final { return reason_; }
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept final;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    bool connecting() const noexcept final { return setup_ != Setup::open; }
    uct::Status hand_over(uct::Channel& successor) noexcept final;
    bool take_over(const uct::Message& message) noexcept final;
    std::uint64_t position() const noexcept final;
    bool has_sent(std::uint64_t position) noexcept final;
    void guard() noexcept override;
    bool hang_up() noexcept final;
    uct::Status flush(uct::Completion& completion) noexcept final;
    Tail unacknowledged() noexcept final;
    bool is_unanswered() noexcept final;
    void sever() noexcept final;
    Cause cause() const noexcept final { return cause_; }

    // For the port.

    ucs::SlotId id() const noexcept { return id_; }
    std::uint64_t remote_port() const noexcept { return remote_port_; }
    bool has_ended() const noexcept { return shutdown_ == Shutdown::ended; }
    uct::Status failure() const noexcept { return failure_; }

    /// Whether the request is from a later channel of the peer's, which has given this one up.
    bool is_superseded_by(const ConnectRequest& request) const noexcept;
    void on_request(const ConnectRequest& request) noexcept;

    /// Whether its messages in the inbox are to be dropped. Whoever delivers may ask without the
    /// lock.
    bool is_severed() const noexcept { return is_severed_; }

    /// The owner has been given one of this channel's messages.
    void on_delivered() noexcept;
    bool has_delivered_all() const noexcept { return delivered_ == arrived_; }

    /// Does whatever is due, and gives the time by which it must be called again.
    ucs::Time serve() noexcept;

    /// Applies the rules of `Liveness`. `now` is the port's running time.
    void check(ucs::Duration now) noexcept;

    /// Begins the goodbye.
    void close() noexcept;

    /// Whether the peer has everything so far, or the channel has never opened.
    bool is_drained() noexcept { return connecting() || has_arrived(position()); }

    /// The process is exiting. Sends what the peer waits for, and is true when nothing is left.
    virtual bool settle_before_exit() noexcept = 0;

    /// The port is about to go, and a peer that misses the goodbye would take that for a death.
    virtual void hurry_goodbye(ucs::Time /*now*/) noexcept {}

    /// Fails the channel for good. The two parts of the reason are joined.
    void end(uct::Status status, std::string_view reason = {}, std::string_view more = {}) noexcept;

    /// The same for a fault of the path, after which another channel may still reach the peer.
    /// Messages that the device has already received are still delivered.
    void break_off(uct::Status status, std::string_view reason = {},
                   std::string_view more = {}) noexcept;

    /// One or the other, for an exception that the back end has thrown while connecting.
    void end_for(uct::Status status, const std::exception& error) noexcept;

    /// The last step before a failure is reported. A device that acknowledges messages by itself
    /// gives all that it has received to `arrive`.
    virtual void collect_arrivals() noexcept {}

    /// The peer's host has answered; see `request_answer`.
    void note_answered() noexcept { owes_answer_ = false; }

    // For the back end's one-sided operations.

    bool is_open() const noexcept { return !connecting() && shutdown_ == Shutdown::none; }

    /// Whether the peer has said goodbye or is known to be gone. The channel then ends soon.
    bool is_peer_leaving() const noexcept { return end_at_ != ucs::never; }

    /// The owner must wait for the connection or for room. Begins to connect if need be.
    void wait_for_room() noexcept;

    /// Room has appeared or something was acknowledged, which is an event if the owner waits.
    void note_advance() noexcept;
    void note_unflushed() noexcept {
        if (!unflushed_) [[unlikely]]
            report_unflushed();
    }

    /// Sends a control frame, which needs no credit and may overtake messages.
    void send_control(uct::Kind kind, ucs::Bytes header) noexcept;

    /// Sends a receipt at the next `serve`, unless another frame goes first.
    void schedule_receipt() noexcept;

protected:
    Channel(Port& port, std::uint64_t remote_port, const uct::Attributes& attributes) noexcept;

    // What a subclass does for this class.

    /// Sends what is due, `send_backlog` included, and gives the time to try again or `never`.
    virtual ucs::Time send_due() noexcept = 0;

    /// A buffer for a frame that could go at once, or null.
    virtual Buffer* make_room(std::size_t size) noexcept = 0;

    /// Takes a message or a receipt, from `make_room` or the heap. False if there is no room, and
    /// then the caller keeps it. `sent` already includes a message.
    virtual bool post(Buffer& frame) noexcept = 0;

    /// Takes a control frame, room or not.
    virtual void post_control(Buffer& frame) noexcept = 0;

    /// Finds out soon whether the first `count` messages have arrived.
    virtual void request_ack(std::uint32_t count) noexcept = 0;

    /// Whether the subclass has nothing to repeat or to acknowledge.
    virtual bool is_quiet() const noexcept = 0;

    /// The longest payload that `post` can carry, which may be more than the attributes say.
    virtual std::size_t longest_payload() const noexcept { return attributes_.max_payload; }

    /// Handles a control frame other than a receipt or a goodbye. False if it is malformed.
    virtual bool on_control(const uct::Message& /*frame*/) noexcept { return false; }

    /// Prepares the back end for a new peer. Throws the reason why it can't.
    virtual void on_handshake_begun() = 0;

    /// Continues the handshake, once this side has begun it and has the id of the peer's channel.
    virtual void on_peer_named(const ConnectRequest& request) noexcept = 0;

    virtual void on_peer_leaving() noexcept {}
    virtual void on_end() noexcept {}

    // Liveness. Each `check` calls `on_check` first, and then the others as needed.
    virtual void on_check(ucs::Duration /*now*/) noexcept {}
    virtual void probe() noexcept = 0;
    virtual bool awaits_answer() const noexcept = 0;

    /// Tries another way to learn whether a peer that doesn't answer is still there.
    virtual void inquire() noexcept {}

    // With `Attributes::recovers`, for an open channel. The first makes the peer's host acknowledge
    // all so far, or answer a probe. The second says whether such an answer is on its way.
    virtual void request_answer() noexcept {}
    virtual bool expects_answer() const noexcept { return false; }

    // Like `position` and `has_sent`, for the one-sided operations that a flush covers.
    virtual std::uint32_t copies_begun() const noexcept { return 0; }
    virtual bool has_copied(std::uint32_t /*count*/) noexcept { return true; }

    // What this class does for a subclass.

    ConnectRequest make_request(std::uint64_t flags) const noexcept {
        return {remote_port_, id_, remote_id_, serial_, flags};
    }
    ucs::SlotId remote_id() const noexcept { return remote_id_; }
    bool is_paired() const noexcept { return setup_ >= Setup::paired; }
    bool is_closing() const noexcept { return shutdown_ != Shutdown::none; }
    void pair() noexcept;
    void open() noexcept;

    /// Posts the backlog and any receipt that is due. False if something was refused.
    bool send_backlog() noexcept;

    /// Takes the peer's next frame, which may be malformed.
    void arrive(Buffer& buffer) noexcept;
    void note_acknowledged(std::uint32_t more_messages) noexcept;

    /// Ends the channel after `goodbye_timeout`, in which the peer's last frames can still arrive.
    void end_soon() noexcept;

    std::uint32_t committed() const noexcept { return committed_; }
    std::uint32_t sent() const noexcept { return sent_; }
    std::uint32_t acknowledged() const noexcept { return acknowledged_; }

    // A fast path may post a message by itself while `may_send`. It takes the first word from
    // `next_frame`, and calls `count_as_sent` when the device has the message.
    bool may_send() const noexcept { return is_open() && backlog_.empty() && has_credit(); }
    Frame next_frame(uct::Kind kind, std::size_t header_size) const noexcept {
        return {0, static_cast<std::uint16_t>(delivered_), kind,
                static_cast<std::uint8_t>(header_size)};
    }
    void count_as_sent() noexcept {
        assert(may_send());
        count_message();
        note_unflushed();
    }

    // A faster path checks once for several messages. After `count_as_sent` it grants itself a
    // quota, which credit bounds, and which anything else that bears on sending revokes.
    void grant_quota(std::uint32_t messages) noexcept;
    void revoke_quota() noexcept { quota_ = 0; }

    /// In place of both `may_send` and `count_as_sent`.
    bool take_quota() noexcept {
        if (quota_ == 0)
            return false;
        assert(may_send() && unflushed_);
        --quota_;
        count_message();
        return true;
    }

    Port& port_;
    uct::Attributes attributes_;
    Liveness liveness_;
    Buffer* reserved_ = nullptr; ///< from `reserve` to `commit`; only the owner touches it

private:
    friend class ChannelTable;
    friend class Port;

    /// idle → handshaking    at the first use, or on the peer's request
    /// handshaking → paired  once each side has the id of the other's channel
    /// paired → open     once the back end can carry messages
    ///
    /// It stays as it is when the channel ends, since one that never opened can still `hand_over`.
    enum class Setup : std::uint8_t { idle, handshaking, paired, open };

    /// none → closing          on `close`, which the peer's goodbye also calls
    /// closing → goodbye_sent  once paired, and the backlog has gone
    /// any → ended             on a failure, or once both sides have all of the other's messages
    enum class Shutdown : std::uint8_t { none, closing, goodbye_sent, ended };

    bool has_credit() const noexcept { return sent_ - peer_delivered_ < Frame::window; }
    Buffer* find_room(std::size_t size) noexcept;
    void enqueue(Buffer& frame) noexcept;
    bool stamp_and_post(Buffer& frame) noexcept;
    void count_message() noexcept {
        ++committed_;
        ++sent_;
        note_credit_returned();
    }
    void note_credit_returned() noexcept {
        told_delivered_ = delivered_;
        receipt_due_ = false;
    }
    void report_unflushed() noexcept;
    bool has_arrived(std::uint64_t position) noexcept;
    bool take_control(const uct::Message& frame) noexcept;
    void begin_handshake() noexcept;
    void on_overdue() noexcept;
    bool has_peer_finished() const noexcept;
    void advance_shutdown() noexcept;
    void reject_frame(Buffer& frame, std::string_view reason) noexcept;

    std::atomic<Setup> setup_ = Setup::idle; ///< `connecting` reads it without the lock
    Shutdown shutdown_ = Shutdown::none;
    bool receipt_due_ = false;
    bool unflushed_ = false;   ///< the owner has had `on_unflushed` since the last flush
    bool owner_waits_ = false; ///< for room or an acknowledgement
    bool is_severed_ = false;
    bool owes_answer_ = false; ///< the peer's host does, since the last `is_unanswered`

    // Counts of messages, which wrap around. On the way out, committed ≥ sent ≥ acknowledged, and
    // sent ≥ peer_delivered. On the way in, arrived ≥ delivered ≥ told_delivered.
    std::uint32_t committed_ = 0; ///< only the owner writes it
    std::uint32_t sent_ = 0;
    std::uint32_t acknowledged_ = 0;
    std::uint32_t peer_delivered_ = 0;
    std::uint32_t arrived_ = 0;
    std::uint32_t delivered_ = 0;
    std::uint32_t told_delivered_ = 0;
    std::uint32_t quota_ = 0;

    Buffers backlog_; ///< committed before the channel opened, or refused by the device
    std::size_t early_bytes_ = 0;
    ucs::Time deadline_ = ucs::never; ///< the port's, while this is on its list of timers

    ucs::SlotId id_ = ucs::SlotId::none;
    ucs::SlotId remote_id_ = ucs::SlotId::none;
    std::uint64_t remote_port_;
    std::uint64_t serial_;
    std::uint64_t remote_serial_ = 0;

    std::optional<std::uint32_t> peers_last_message_; ///< by its goodbye
    ucs::Time end_at_ = ucs::never;
    uct::Status failure_ = UCS_OK;
    Cause cause_ = Cause::final;
    std::string reason_;
};

} // namespace weft::fabric
