#pragma once

#include "transports/tcp/connector.hpp"
#include "transports/tcp/dead_host_detector.hpp"
#include "transports/tcp/reader.hpp"
#include "transports/tcp/writer.hpp"

namespace weft::tcp {

class TcpPort;
struct Urgent;
struct Blocked;

/// One connection. It has no socket until one side first tries to send. It owns the socket, its
/// reader and its writer, and only the port's owner touches it.
class TcpChannel final : public uct::Channel,
                         public uct::ConnectionControl,
                         public uct::TransmitQueue,
                         public uct::Recovery,
                         public uct::Gather,
                         public ucs::ListHook<Urgent>,
                         public ucs::ListHook<Blocked> {
public:
    /// There is no address if the other side has connected to us.
    TcpChannel(TcpPort& port, PortId remote, std::uint64_t remote_megabits,
               const std::optional<PortAddress>& address);
    ~TcpChannel();

    PortId remote() const noexcept { return remote_; }

    /// Takes a connection, or the failure to make one.
    void take_outcome(Connector::Outcome& outcome) noexcept;

    /// Whether it has broken, and still has the remote port's id. It then gets one that is made up.
    bool is_in_the_way() const noexcept {
        return state_ == State::failed && cause_ == Cause::broken && has_remote_id_;
    }
    PortId give_up_id() noexcept;

    /// For `uct::Port::adopt`.
    void adopt(ucs::Fd socket) noexcept;

    /// Delivers what has come, and counts it.
    unsigned poll(uct::Receiver& receiver) noexcept;

    /// The status of a failure that the port should now report, if there is one.
    std::optional<uct::Status> failure() const noexcept {
        const bool failed = state_ == State::unreachable || state_ == State::failed;
        return failed ? std::optional(failure_) : std::nullopt;
    }

    /// The port's owner is about to sleep: has the socket wake it when what the last send or
    /// `has_sent` waited for is there. That lasts until `stop_waking`, or the next send.
    void wake_when_unblocked() noexcept;
    void stop_waking() noexcept;

    const uct::Attributes& attributes() const noexcept override { return *attributes_; }
    std::string describe_peer() const override;
    std::string_view failure_reason() const noexcept override { return reason_; }
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    std::size_t send_from(uct::Kind kind, ucs::Bytes header,
                          const uct::Slice& payload) noexcept override;
    void expect_more() noexcept override { writer_.expect_more(); }
    bool connecting() const noexcept override { return !socket_; }
    uct::Status hand_over(uct::Channel& successor) noexcept override;
    bool take_over(const uct::Message& message) noexcept override;
    std::uint64_t position() const noexcept override { return writer_.position(); }
    bool has_sent(std::uint64_t position) noexcept override;
    void guard() noexcept override;
    bool hang_up() noexcept override;
    uct::Status flush(uct::Completion& completion) noexcept override;
    Tail unacknowledged() noexcept override;
    bool is_unanswered() noexcept override;
    void sever() noexcept override;
    Cause cause() const noexcept override { return cause_; }

private:
    enum class State {
        connecting,  ///< to `open`, `unreachable` or `failed`
        unreachable, ///< Our attempt failed. To `connecting` if the peer's succeeds, or to
                     ///< `failed`.
        open,        ///< to `closing` or `failed`
        closing,     ///< We have hung up, and still read. To `failed`.
        failed,
    };

    void set_state(State next) noexcept;
    bool can_connect() const noexcept {
        return state_ == State::connecting || state_ == State::unreachable;
    }

    int read_socket() const noexcept { return (far_end_ ? far_end_ : socket_).get(); }
    void watch_socket() noexcept;
    bool has_room(std::size_t payload_size) noexcept;
    bool has_early_room(std::size_t size) noexcept;
    bool reserve_early(std::size_t size) noexcept;
    void connect(ucs::Bytes early) noexcept;
    void on_no_room() noexcept;
    void note_send() noexcept;
    void write_whole(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept;
    void end(uct::Status status, Cause cause, std::string_view reason = {}) noexcept;
    void end_after(int error) noexcept;

    TcpPort& port_;
    State state_ = State::connecting;
    bool unflushed_ = false;  ///< The owner has been told that a flush has work here.
    bool wants_room_ = false; ///< The last send found no room in the socket.
    bool waking_ = false;     ///< The socket is watched for writing too.
    bool has_remote_id_ = true;
    bool guarded_ = false; ///< Somebody handles the peer's failure.
    bool watched_ = false; ///< The socket is in the port's set. Until then, every poll reads it.
    ucs::Fd socket_;
    ucs::Fd far_end_; ///< A port's connection to itself is read from this other end.
    Writer writer_;
    Reader reader_;
    DeadHostDetector::Watch watch_;

    std::vector<std::byte> early_; ///< the frames that were committed while connecting
    PortId remote_;
    std::vector<std::byte> address_; ///< packed, which is far smaller; empty if the peer connected
    ucs::net::SocketAddress name_;
    const uct::Attributes* attributes_;
    uct::Status failure_ = UCS_OK;
    Cause cause_ = Cause::final;
    std::string reason_;
};

} // namespace weft::tcp
