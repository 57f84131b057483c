#pragma once

#include "transports/ofi/copier.hpp"
#include "transports/ofi/listener.hpp"

namespace weft::ofi {

class OfiPort;
struct Scheduled;
struct OfPort;

/// The port's owner and the service thread both work on it. The methods of the `uct` interfaces
/// take the port's lock, and all others need it.
class OfiChannel final : public uct::Channel,
                         public uct::ConnectionControl,
                         public uct::TransmitQueue,
                         public ucs::ListHook<Scheduled>,
                         public ucs::ListHook<OfPort>,
                         private uct::RemoteAccess {
public:
    OfiChannel(OfiPort& port, Remote remote, std::uint64_t serial) noexcept;
    ~OfiChannel();

    const uct::Attributes& attributes() const noexcept override { return attributes_; }
    std::string describe_peer() const override;
    std::string_view failure_reason() const noexcept override { return reason_; }
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    bool connecting() const noexcept override { return connecting_; }
    uct::Status hand_over(uct::Channel& successor) noexcept override;
    std::uint64_t position() const noexcept override;
    bool has_sent(std::uint64_t position) noexcept override;
    void guard() noexcept override;
    bool hang_up() noexcept override;
    uct::RemoteAccess* remote_access() noexcept override { return this; }
    uct::Status flush(uct::Completion& completion) noexcept override;
    void cancel(uct::Completion& completion) noexcept override;

    // For the port.

    const Remote& remote() const noexcept { return remote_; }
    const std::optional<uct::Status>& failure() const noexcept { return failure_; }

    /// False if the call is from a later channel of the peer's, and so has ended this one.
    bool on_call(const Call& call) noexcept;

    /// Takes a buffer that is long enough for a frame.
    void on_frame(Buffer& buffer) noexcept;
    void on_send_end(int error) noexcept;

    /// The owner has been given one of its messages.
    void on_taken() noexcept;
    bool has_delivered_all() const noexcept { return taken_ == received_; }

    /// Sends what it can. True while something has to be tried again.
    bool serve() noexcept;

    /// Probes a peer that has been silent, and gives it up by the rules of uct/liveness.hpp.
    void check() noexcept;

    /// Schedules a receipt, if frames have arrived that the peer has not been told of.
    void acknowledge() noexcept;

    /// Tells the peer that a region which it has leased is closed.
    void revoke(std::uint32_t region) noexcept { tell(Frame::revoke, ucs::bytes_of(region)); }

    void close() noexcept;
    bool is_drained() noexcept { return has_arrived(position()); }
    void end(uct::Status status, std::string_view reason = {}) noexcept;

    ucs::SlotId id = ucs::SlotId::none;

private:
    // Messages; see channel.cpp.
    bool is_open() const noexcept { return !connecting_ && !closing_ && !failure_; }
    bool may_send() const noexcept {
        return is_open() && backlog_.empty() && messages_ - peer_taken_ < Frame::window;
    }
    Frame next_frame(uct::Kind kind, std::size_t header_size) const noexcept;
    void note_told() noexcept;
    void count_message() noexcept;
    void enqueue(Buffer& message) noexcept;
    void tell(Frame::Control kind, ucs::Bytes header) noexcept;
    bool send_backlog() noexcept;
    bool send_unnumbered(Frame::Control kind, ucs::Bytes payload = {}) noexcept;
    bool transmit(Buffer& frame) noexcept;
    bool has_arrived(std::uint64_t position) noexcept;
    void note_advance() noexcept;
    bool take_counts(const Frame& frame) noexcept;
    void hold_back(Buffer& buffer, std::uint16_t sequence) noexcept;
    void take_in_order(Buffer& buffer) noexcept;
    void on_control(const uct::Message& message) noexcept;

    // Its beginning and its end; see channel_life.cpp.
    void dial() noexcept;
    bool send_call() noexcept;
    void note_signs_of_life(ucs::Duration keepalive) noexcept;
    void ask_peers_host() noexcept;
    void on_goodbye() noexcept;
    void end_soon(uct::Status status) noexcept;

    // Copies; see channel_copies.cpp.
    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void withdraw(const uct::RemoteBuffer& window) noexcept override;
    void release(const uct::RemoteBuffer& window) noexcept override;
    bool usable() const noexcept override;
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;
    std::optional<Grant> open(ucs::Bytes key) const noexcept override;
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                      std::uint64_t& before, uct::Completion& completion) noexcept override;
    uct::Status take_late_error() noexcept override;
    bool can_begin() noexcept;
    uct::Status begin_in_region(Description operation) noexcept;
    uct::Status begin(const Description& operation) noexcept;
    bool on_copy_control(const uct::Message& message) noexcept;
    void forsake_windows() noexcept;

    OfiPort& port_;
    Remote remote_;
    uct::Attributes attributes_;
    std::uint64_t serial_;

    // Calling.
    std::atomic<bool> connecting_ = true;
    std::optional<fi_addr_t> destination_; ///< once it has dialled
    bool must_call_ = false;
    ChannelName remote_name_ = ChannelName::none;
    std::uint64_t remote_serial_ = 0;

    // Counts of numbered frames, and then of messages. They wrap around.
    std::uint32_t committed_ = 0;
    std::uint32_t sent_ = 0;
    std::uint32_t acknowledged_ = 0;
    std::uint32_t arrived_ = 0;
    std::uint32_t told_arrived_ = 0;
    std::uint32_t after_last_message_ = 0; ///< only the owner writes it
    std::uint32_t messages_ = 0;
    std::uint32_t messages_sent_ = 0;
    std::uint32_t peer_taken_ = 0;
    std::uint32_t received_ = 0;
    std::uint32_t taken_ = 0;
    std::uint32_t told_taken_ = 0;

    Buffer* reserved_ = nullptr;
    Buffers backlog_;   ///< committed before it connected, or while the provider had no room
    Buffers held_back_; ///< arrived before their turn, in order
    std::size_t early_bytes_ = 0;
    unsigned posted_sends_ = 0;
    Retry retry_;
    bool must_tell_ = false;
    bool must_probe_ = false;
    std::uint32_t probed_for_ = 0;
    std::optional<std::uint32_t> receipt_wanted_at_;
    bool unflushed_ = false;
    bool blocked_ = false; ///< the owner waits for room or a receipt, so either is news

    Copies copies_{remote_.name};
    std::unordered_map<std::uint32_t, Lease> leases_;
    std::uint32_t recalls_ = 0;
    std::uint32_t recalls_confirmed_ = 0;
    bool owes_recalled_ = false;

    // Liveness, by the port's running time.
    bool guarded_ = false;
    bool heard_ = false;
    std::uint32_t acknowledged_at_check_ = 0;
    std::uint32_t committed_when_well_ = 0;
    ucs::Duration well_at_{};
    ucs::Duration probed_at_{};
    ucs::Duration heard_at_{};
    ucs::Duration stalled_for_{}; ///< time in which the peer was heard, but acknowledged nothing
    ucs::Duration host_asked_at_{};
    ListenerProbe listener_probe_;
    bool warned_of_silence_ = false;

    // Ending.
    bool closing_ = false;
    bool peer_has_left_ = false;
    std::optional<std::pair<ucs::Duration, uct::Status>> ends_at_;
    std::optional<uct::Status> failure_;
    std::string reason_;
};

/// How long a channel waits for a last word, once nothing else is left to say.
constexpr ucs::Duration goodbye_patience = std::chrono::milliseconds(250);

} // namespace weft::ofi
