#pragma once

#include "transports/verbs/datagrams.hpp"
#include "ucs/serial.hpp"

namespace weft::verbs {

class VerbsPort;
struct Scheduled;
struct OfPort;

/// What RC and UD channels share: the calls that set the link up, flow control, liveness and the
/// goodbye. A subclass adds the way that messages travel.
///
/// The port's owner and the service thread both work on it. The methods of `uct::Channel` take the
/// port's lock, and all others need it.
class VerbsChannel : public uct::Channel,
                     public uct::ConnectionControl,
                     public uct::TransmitQueue,
                     public ucs::ListHook<Scheduled>,
                     public ucs::ListHook<OfPort>,
                     private Link::Wire {
public:
    virtual ~VerbsChannel();

    const uct::Attributes& attributes() const noexcept final { return attributes_; }
    std::string describe_peer() const final;
    std::string_view failure_reason() const noexcept final { return reason_; }
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept final;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    void expect_more() noexcept final { more_follows_ = true; }
    bool connecting() const noexcept final { return connecting_; }
    uct::Status hand_over(uct::Channel& successor) noexcept final;
    std::uint64_t position() const noexcept final;
    bool has_sent(std::uint64_t position) noexcept final;
    void guard() noexcept final;
    bool hang_up() noexcept final;
    uct::Status flush(uct::Completion& completion) noexcept final;

    // For the port.

    const PortAddress& remote() const noexcept { return remote_; }
    const std::optional<uct::Status>& failure() const noexcept { return failure_; }

    void on_call(const Call& call) noexcept;
    void on_datagram(const LinkHeader& header, Parcel& body) noexcept;

    /// The owner has been given one of its messages.
    void on_taken() noexcept;
    bool has_delivered_all() const noexcept { return taken_ == arrived_; }

    /// Does whatever is due, and says when it next wants to.
    ucs::Time serve() noexcept;

    /// Probes a peer that has been silent for long.
    virtual void check(ucs::Time now) noexcept;

    void close() noexcept;

    /// The port is about to go. A peer that misses the goodbye would take that for a death.
    void insist_on_goodbye(ucs::Time now) noexcept;

    bool is_drained() noexcept { return has_arrived(position()); }
    bool is_link_quiet() const noexcept { return link_.is_quiet(); }
    void end(uct::Status status, std::string_view reason = {}) noexcept;

    /// The owner is waiting for room or for an acknowledgement, so more of either is news.
    void note_blocked() noexcept { blocked_ = true; }
    void note_advance() noexcept;

    ucs::SlotId id = ucs::SlotId::none;
    ucs::Time deadline = ucs::never;

protected:
    VerbsChannel(VerbsPort& port, const PortAddress& remote);

    /// Both sides know each other's channel, so the link works.
    virtual void on_linked() noexcept = 0;

    /// A parcel for a message that could go at once, or null.
    virtual Parcel* make_room(std::size_t size) noexcept = 0;

    /// Takes a frame of either kind of parcel, or leaves it for want of room.
    virtual bool carry(Parcel& frame, bool counted) noexcept = 0;

    /// How many counted frames the peer has.
    virtual std::uint32_t acknowledged() const noexcept = 0;

    /// Finds that out soon.
    virtual void hasten() noexcept = 0;

    virtual void probe() noexcept { link_.probe(); }

    /// Whether the peer is known to be there, though its link is silent.
    virtual bool is_vouched_for() const noexcept { return false; }

    /// The subclass's part of `serve`. False if something waits for room.
    virtual bool carry_on() noexcept { return true; }

    virtual void on_terms(const Terms& /*terms*/) noexcept {}
    virtual void on_end() noexcept {}

    /// Like `position` and `has_sent`, for whatever else a flush covers.
    virtual std::uint32_t copies_begun() const noexcept { return 0; }
    virtual bool has_copied(std::uint32_t /*count*/) noexcept { return true; }

    /// Messages can go from now on.
    void open() noexcept;
    bool is_open() const noexcept { return !connecting_ && !closing_ && !failure_; }
    void dial() noexcept;

    // For a subclass's short cut past `carry`.
    bool may_send() const noexcept {
        return is_open() && backlog_.empty() && sent_ - peer_taken_ < Frame::window;
    }
    Frame count_as_sent(uct::Kind kind, std::size_t header_size) noexcept;

    void arrive(Parcel& parcel) noexcept final;
    void tell_over_link(uct::Kind kind, ucs::Bytes header) noexcept;
    void note_unflushed() noexcept;

    VerbsPort& port_;
    uct::Attributes attributes_;
    Link link_;
    Parcel* reserved_ = nullptr;
    bool more_follows_ = false; ///< only the owner touches it
    bool holding_ = false;      ///< the same, while that message is being carried
    bool guarded_ = false;
    bool heard_ = true;      ///< since the last `check`
    bool must_tell_ = false; ///< a frame should go, though it says nothing else
    std::uint16_t withdrawals_ = 0;
    std::uint16_t peer_withdrawals_ = 0;

private:
    bool transmit(const LinkHeader& header, ucs::Bytes body) noexcept final;
    Parcel* find_room(std::size_t size) noexcept;
    void enqueue(Parcel& frame) noexcept;
    void adopt(Parcels& frames) noexcept;
    bool has_arrived(std::uint64_t position) noexcept;
    bool send_backlog() noexcept;
    void stamp(Parcel& frame) noexcept;
    void on_control(uct::Kind kind, ucs::Bytes header) noexcept;
    void notice_goodbye() noexcept;
    void say_goodbye() noexcept;
    void become_known() noexcept;
    void send_call(bool wants_answer) noexcept;
    void on_refusal(const Call& refusal) noexcept;
    bool find_path() noexcept;
    ucs::Time keep_calling(ucs::Time now) noexcept;
    ucs::Time serve_link(ucs::Time now) noexcept;
    void on_long_silence(ucs::Time now) noexcept;
    void warn_of_silence(ucs::Duration silence) noexcept;

    /// See uct/liveness.hpp.
    bool fails_by_silence() const noexcept { return guarded_ || closing_; }

    PortAddress remote_;
    Datagrams::Destination destination_;
    std::uint64_t serial_;

    // Calling.
    std::atomic<bool> connecting_ = true;
    bool dialled_ = false;
    bool known_ = false; ///< the peer has our `id`
    ucs::SlotId remote_id_ = ucs::SlotId::none;
    std::uint64_t remote_serial_ = 0;
    ucs::Time dialled_at_{};
    ucs::Duration called_for_{};
    ucs::Time call_at_{};

    // Counts of messages, which wrap around.
    std::uint32_t committed_ = 0;
    std::uint32_t sent_ = 0;
    std::uint32_t peer_taken_ = 0;
    std::uint32_t arrived_ = 0;
    std::uint32_t taken_ = 0;
    std::uint32_t told_taken_ = 0;

    Parcels backlog_; ///< committed before it connected, or while there was no room after all
    std::size_t early_bytes_ = 0;
    bool unflushed_ = false;
    bool blocked_ = false;
    bool warned_of_silence_ = false;
    ucs::Time quiet_since_{};

    // Ending.
    bool closing_ = false;
    bool said_goodbye_ = false;
    std::optional<std::uint32_t> last_message_; ///< by the peer's goodbye
    ucs::Time end_by_ = ucs::never;             ///< set once that has arrived
    std::optional<uct::Status> failure_;
    std::string reason_;
};

/// Writes a frame's first word and its padding, and leaves the header and the payload to the
/// caller.
void lay_out(Parcel& parcel, const Frame& frame, std::size_t payload_size) noexcept;

/// How long a goodbye is repeated, once nothing else is left to say, and at least how many times.
constexpr ucs::Duration goodbye_patience = std::chrono::milliseconds(250);
constexpr int goodbye_attempts = 10;

} // namespace weft::verbs
