#pragma once

#include "transports/fabric/channel.hpp"
#include "transports/fabric/link.hpp"

namespace weft::fabric {

/// A channel for a back end whose datagrams may be lost, doubled or overtaken, as on UD. It repeats
/// its connect request until the peer has it, and then runs a `Link`.
///
/// The link carries all frames. A back end that has a reliable queue for messages, as on RC,
/// overrides `post` and `request_ack`, and leaves only the control frames to the link.
class LossyChannel : public Channel, private Link::Wire {
public:
    // For the port.

    /// Takes the body, which may be malformed.
    void on_datagram(const LinkHeader& header, Buffer& body) noexcept;
    void on_reject(const ConnectRequest& reject) noexcept;

    bool settle_before_exit() noexcept final { return link_.is_quiet(); }
    void hurry_goodbye(ucs::Time now) noexcept final;

protected:
    /// `max_body` is what fits a datagram besides the link's header.
    LossyChannel(Port& port, std::uint64_t remote_port, const uct::Attributes& attributes,
                 std::size_t max_body) noexcept
        : Channel(port, remote_port, attributes), link_(*this, max_body) {}

    // What a back end does for this class, besides `Link::Wire::transmit`.

    /// False while the route to the peer is being resolved. Throws the reason why it can't be.
    virtual bool resolve_route() = 0;

    /// The request may be dropped for want of room.
    virtual void transmit_request(const ConnectRequest& request) noexcept = 0;

    /// The link works from now on.
    virtual void on_paired() noexcept { open(); }

    /// Posts the back end's own requests. False if something waits for room.
    virtual bool post_requests() noexcept { return true; }

    virtual void note_repeats(std::uint64_t /*datagrams*/) noexcept {}

    bool post(Buffer& frame) noexcept override;
    void request_ack(std::uint32_t /*count*/) noexcept override { link_.request_ack(); }
    void probe() noexcept override { link_.probe(); }
    bool awaits_answer() const noexcept override;

    Link link_;

private:
    ucs::Time send_due() noexcept final;
    void post_control(Buffer& frame) noexcept final;
    bool is_quiet() const noexcept final { return link_.is_quiet(); }
    void on_peer_named(const ConnectRequest& request) noexcept final;
    void inquire() noexcept final;
    void receive(Buffer& message) noexcept final { arrive(message); }

    ucs::Time repeat_request(ucs::Time now) noexcept;
    void finish_handshake() noexcept;

    bool has_route_ = false;
    ucs::Time handshake_begun_at_ = ucs::never;
    ucs::Time next_request_{};
};

} // namespace weft::fabric
