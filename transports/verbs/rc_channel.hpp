#pragma once

#include "transports/verbs/inline_send.hpp"
#include "transports/verbs/rc_rdma.hpp"
#include "ucs/serial.hpp"

namespace weft::verbs {

/// A channel with RC queue pairs: one for messages, and one for each side's RDMA operations. A bad
/// key kills both ends of a queue pair, so it costs only its own side.
///
/// A shortage of queues must not fail a connected peer. So the small queue pair that answers the
/// peer's operations is made while connecting, and an operation for which this side can't make its
/// own is refused, and goes as messages.
class RcChannel final : public VerbsChannel {
public:
    RcChannel(RcResources& resources, const PortAddress& remote);
    ~RcChannel() override;

    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    uct::RemoteAccess* remote_access() noexcept override { return &rdma_; }

    // For `RcResources`.

    void on_frame(Buffer& frame) noexcept;
    void on_sent(Connection& connection, const ibv_wc& completion) noexcept;
    void on_error(Connection& connection, const char* text) noexcept;

    // For its `RcRdma` and its `Copier`.

    /// Makes the queue pair for this side's operations, if need be. False if that fails.
    bool open_copies() noexcept;

    /// Destroys that queue pair, and has the copier start over on a new one.
    void replace_copies(std::optional<uct::Status> verdict) noexcept;

    // Each side counts its withdrawals, in `Frame::note`; see `WindowWords`.
    std::uint16_t withdrawals() const noexcept { return withdrawals_; }
    void note_withdrawal() noexcept;
    bool has_withdrawn_since(std::uint16_t count) const noexcept {
        return ucs::is_after(peer_withdrawals_, count);
    }

    /// Whether a read of this length counts only once a later request has completed.
    bool must_confirm_read(std::size_t bytes) const noexcept {
        const Device& device = resources_.port.device;
        return device.has(Quirk::completes_broken_reads) &&
               bytes > bytes_in(device.path_mtu(remote()));
    }

private:
    using Purpose = QueuePairInfo::Purpose;

    void on_paired() noexcept override;
    Buffer* make_room(std::size_t size) noexcept override;
    bool post(Buffer& frame) noexcept override;
    bool post_requests() noexcept override;
    void request_ack(std::uint32_t /*count*/) noexcept override { must_signal_ = true; }
    bool on_control(const uct::Message& frame) noexcept override;
    void on_end() noexcept override;
    void collect_arrivals() noexcept override { port().drain(); }
    void request_answer() noexcept override;
    bool expects_answer() const noexcept override { return messages_->awaits_completion(); }
    void on_check(ucs::Duration now) noexcept override;
    void probe() noexcept override;
    bool awaits_answer() const noexcept override;
    std::uint32_t copies_begun() const noexcept override { return copier_.begun(); }
    bool has_copied(std::uint32_t count) noexcept override;

    Connection*& connection_for(Purpose purpose) noexcept {
        return purpose == Purpose::messages ? messages_
               : purpose == Purpose::copies ? copies_
                                            : answers_;
    }
    void negotiate(Purpose purpose, const QueuePairInfo* offer) noexcept;
    void send_info(Purpose purpose, std::uint8_t steps) noexcept;
    void on_info(const QueuePairInfo& info) noexcept;
    void drop(Purpose purpose) noexcept;

    Frame next_rc_frame(uct::Kind kind, std::size_t header_size) const noexcept {
        Frame frame = next_frame(kind, header_size);
        frame.note = withdrawals_;
        return frame;
    }

    /// What a work request's id has, so that its completion acknowledges the messages so far.
    std::uint16_t sent_mark() const noexcept { return static_cast<std::uint16_t>(sent()); }

    bool send_checked(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept;
    void post_request(ibv_send_wr& request, bool is_message, bool may_defer) noexcept;
    void post_buffer(RegisteredBuffer& frame, bool is_message, bool more_follows) noexcept;
    void post_send(ibv_sge piece, bool is_message, bool more_follows) noexcept;
    void on_failed_copy(const ibv_wc& completion) noexcept;
    void note_answer() noexcept;
    bool is_watched_by_device() const noexcept;

    RcResources& resources_;
    Connection* messages_ = nullptr; ///< `resources_` owns all three
    Connection* copies_ = nullptr;
    Connection* answers_ = nullptr;
    std::uint32_t copies_generation_ = 0;
    std::uint32_t answers_generation_ = 0;
    std::size_t inline_below_ = 0; ///< shorter payloads fit `inline_send_`
    InlineSend inline_send_;
    std::uint16_t withdrawals_ = 0;
    std::uint16_t peer_withdrawals_ = 0;
    bool must_signal_ = false; ///< the last message's acknowledgement is wanted
    bool must_probe_ = false;
    bool copies_stalled_ = false; ///< none has completed since the last check
    std::uint8_t unanswered_probes_ = 0;
    Copier copier_{resources_, *this};
    RcRdma rdma_{resources_, *this, copier_};
};

} // namespace weft::verbs
