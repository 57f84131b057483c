#pragma once

#include "transports/fabric/lossless_channel.hpp"
#include "transports/ofi/listener.hpp"
#include "transports/ofi/rma.hpp"

namespace weft::ofi {

/// Posts a channel's frames to the port's endpoint, each behind the name of the peer's channel. The
/// rules for the lock are `fabric::Channel`'s.
class OfiChannel final : public fabric::LosslessChannel {
public:
    OfiChannel(OfiPort& port, Remote remote) noexcept;

    std::string describe_peer() const override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    void guard() noexcept override;
    uct::RemoteAccess* remote_access() noexcept override { return &rma_; }

    // For the port.

    /// The provider has ended a send that was not injected.
    void on_send_end(int error) noexcept;

private:
    void on_handshake_begun() override;
    fabric::Buffer* make_room(std::size_t size) noexcept override;
    bool transmit_request(const fabric::ConnectRequest& request) noexcept override;
    bool transmit(fabric::Buffer& frame) noexcept override;
    bool transmit_copy(ucs::Bytes frame) noexcept override;
    ucs::Time send_due() noexcept override;
    bool on_control(const uct::Message& frame) noexcept override;
    void on_check(ucs::Duration now) noexcept override;
    void inquire() noexcept override;
    void on_peer_leaving() noexcept override { rma_.invalidate_exposures(); }
    void on_end() noexcept override;
    std::uint32_t copies_begun() const noexcept override { return rma_.begun(); }
    bool has_copied(std::uint32_t count) noexcept override { return rma_.has_copied(count); }

    OfiPort& port() const noexcept;
    ChannelName remote_name() const noexcept { return name_of(remote_id(), remote_.id); }
    bool send_joined(ChannelName to, ucs::Bytes first, ucs::Bytes second = {}) noexcept;
    bool inject(ucs::Bytes datagram) noexcept;
    bool post_send(PoolBuffer& buffer, std::size_t size) noexcept;
    bool is_accepted(ssize_t result) noexcept;

    Remote remote_;
    fi_addr_t destination_ = FI_ADDR_NOTAVAIL; ///< set when the handshake begins
    unsigned posted_sends_ = 0;
    ListenerProbe listener_probe_;
    Rma rma_;
};

} // namespace weft::ofi
