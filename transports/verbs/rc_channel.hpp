#pragma once

#include "transports/verbs/copier.hpp"

namespace weft::verbs {

/// A channel with RC queue pairs: one for messages, and one for each side's RDMA operations. A bad
/// key kills both ends of a queue pair, so it costs only its own side.
///
/// A shortage of queues must not fail a connected peer. So the small queue pair that answers the
/// peer's operations is made while connecting, and an operation for which this side can't make its
/// own is refused, and goes as messages.
class RcChannel final : public VerbsChannel, private uct::RemoteAccess {
public:
    RcChannel(RcCarrier& carrier, const PortAddress& remote);
    ~RcChannel() override { RcChannel::on_end(); }

    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    uct::RemoteAccess* remote_access() noexcept override { return this; }
    void cancel(uct::Completion& completion) noexcept override;

    // For its carrier and its parts, with the lock held.

    void on_frame(Parcel& frame) noexcept;
    void on_sent(Connection& connection, const ibv_wc& completion) noexcept;
    void on_error(Connection& connection, const char* text) noexcept;

    bool has_withdrawn_since(std::uint16_t count) const noexcept {
        return ucs::is_after(peer_withdrawals_, count);
    }

    /// When a repeated read's packets confuse Soft-RoCE, it breaks the queue pair but reports that
    /// read as a success. So there a read of several packets counts only once a later request has.
    bool doubts_read_of(std::size_t bytes) const noexcept {
        return port_.device.is_soft_roce() && bytes > bytes_in(port_.device.path_mtu(remote()));
    }

private:
    using Purpose = Terms::Purpose;

    void check(ucs::Time now) noexcept override;
    void on_linked() noexcept override;
    Parcel* make_room(std::size_t size) noexcept override;
    bool carry(Parcel& frame, bool counted) noexcept override;
    std::uint32_t acknowledged() const noexcept override { return acknowledged_; }
    void hasten() noexcept override { must_hasten_ = true; }
    void probe() noexcept override;
    bool is_vouched_for() const noexcept override;
    bool carry_on() noexcept override;
    void on_terms(const Terms& terms) noexcept override;
    void on_end() noexcept override;
    std::uint32_t copies_begun() const noexcept override { return copier_.begun(); }
    bool has_copied(std::uint32_t count) noexcept override;

    void post(ibv_sge piece, bool counted) noexcept;
    void negotiate(Purpose purpose, const Terms* offer) noexcept;
    void tell_terms(Purpose purpose, std::uint8_t steps) noexcept;
    void drop(Purpose purpose) noexcept;
    Connection*& connection_for(Purpose purpose) noexcept {
        return purpose == Purpose::messages ? messages_
               : purpose == Purpose::copies ? copies_
                                            : answers_;
    }
    void replace_copies(std::optional<uct::Status> verdict) noexcept;
    void on_failed_copy(const ibv_wc& completion) noexcept;
    std::uint16_t note() const noexcept { return static_cast<std::uint16_t>(carried_); }

    // The capabilities, which take the lock; see rc_rdma.cpp.

    bool usable() const noexcept override { return true; }
    std::optional<uct::RemoteBuffer> expose(const uct::Region& source) noexcept override;
    void release(const uct::RemoteBuffer& window) noexcept override;
    void withdraw(const uct::RemoteBuffer& window) noexcept override;
    uct::Status read(const uct::RemoteBuffer& source, const uct::Region& target, std::size_t offset,
                     uct::Completion& completion) noexcept override;

    std::optional<Grant> open(ucs::Bytes key) const noexcept override;
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant grant, uct::Completion& completion) noexcept override;
    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                      std::uint64_t& before, uct::Completion& completion) noexcept override;
    uct::Status take_late_error() noexcept override;

    bool can_begin() noexcept;
    bool open_copies() noexcept;
    uct::Status begin(std::unique_ptr<Operation> operation, std::uint64_t address,
                      std::uint32_t key, uct::Completion& completion) noexcept;

    RcCarrier& carrier_;
    Connection* messages_ = nullptr; ///< the carrier owns all three
    Connection* copies_ = nullptr;
    Connection* answers_ = nullptr;
    std::uint32_t copies_generation_ = 0;
    std::uint32_t answers_generation_ = 0;
    std::uint32_t carried_ = 0;
    std::uint32_t acknowledged_ = 0;
    bool must_hasten_ = false;
    bool must_probe_ = false;
    bool copies_stalled_ = false; ///< none has completed since the last `check`
    std::uint8_t unanswered_probes_ = 0;
    Copier copier_{carrier_, *this};
};

} // namespace weft::verbs
