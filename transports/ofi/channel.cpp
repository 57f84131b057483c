#include "transports/ofi/channel.hpp"

#include "transports/ofi/port.hpp"

#include <cassert>

namespace weft::ofi {

namespace {

// The limit keeps a peer that is stopped or dead from holding many of the port's buffers.
constexpr unsigned most_posted_sends = 32;

constexpr std::size_t longest_on_stack = 256;

} // namespace

OfiChannel::OfiChannel(OfiPort& port, Remote remote) noexcept
    : LosslessChannel(port, remote.id, port.fabric.attributes()), remote_(std::move(remote)),
      rma_(port, *this, remote_) {
    attributes_.bandwidth = port.fabric.reach(remote_).bandwidth;
}

OfiPort& OfiChannel::port() const noexcept {
    return static_cast<OfiPort&>(port_);
}

std::string OfiChannel::describe_peer() const {
    return ucs::format("the worker at {} on {}", port().fabric.describe(remote_.name),
                       port().fabric.offer().provider());
}

void OfiChannel::guard() noexcept {
    Channel::guard();
    const PortLock lock(port_.mutex);
    port().copier.stop_counting();
}

void OfiChannel::on_handshake_begun() {
    prepare_thread();
    destination_ = port().endpoint.resolve(remote_.name);
}

// Sending.

// A message that can be injected needs no buffer, and skips the backlog.
bool OfiChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    struct {
        ChannelName to;
        Frame frame;
        std::uint64_t header;
        std::array<std::byte, longest_on_stack - 3 * Frame::word> payload;
    } datagram;
    const std::size_t size = sizeof datagram.to + Frame::size_for(sizeof header, payload.size());
    if (size <= std::min(port().fabric.inject_size(), sizeof datagram)) [[likely]] {
        const PortLock lock(port_.mutex);
        if (may_send_numbered()) [[likely]] {
            datagram.to = remote_name();
            datagram.frame = next_numbered_frame(kind, sizeof header);
            datagram.header = header;
            ucs::copy(datagram.payload.data(), payload.data(), payload.size());
            if (fi_inject(port().endpoint.get(), &datagram, size, destination_) == 0) [[likely]] {
                count_numbered_as_sent();
                port_.note_activity();
                return true;
            }
        }
    }
    return Channel::send(kind, header, payload);
}

fabric::Buffer* OfiChannel::make_room(std::size_t /*size*/) noexcept {
    PoolBuffer* buffer = posted_sends_ < most_posted_sends ? port().send_buffers.take() : nullptr;
    if (buffer != nullptr)
        buffer->data += sizeof(ChannelName);
    return buffer;
}

bool OfiChannel::transmit(fabric::Buffer& frame) noexcept {
    assert(frame.pool == &port().send_buffers);
    auto& buffer = static_cast<PoolBuffer&>(frame);
    const ChannelName to = remote_name();
    std::memcpy(buffer.start, &to, sizeof to);
    return post_send(buffer, sizeof to + frame.size);
}

bool OfiChannel::transmit_copy(ucs::Bytes frame) noexcept {
    return send_joined(remote_name(), frame);
}

bool OfiChannel::transmit_request(const fabric::ConnectRequest& request) noexcept {
    return send_joined(ChannelName::none, ucs::bytes_of(request), port_.address());
}

bool OfiChannel::send_joined(ChannelName to, ucs::Bytes first, ucs::Bytes second) noexcept {
    const std::size_t size = sizeof to + first.size() + second.size();
    const auto join_at = [&](std::byte* at) {
        for (const ucs::Bytes part : {ucs::bytes_of(to), first, second})
            at = std::ranges::copy(part, at).out;
    };
    if (size <= std::min(port().fabric.inject_size(), longest_on_stack)) {
        std::array<std::byte, longest_on_stack> datagram;
        join_at(datagram.data());
        return inject({datagram.data(), size});
    }
    assert(size <= port().fabric.frame_size());
    PoolBuffer* buffer = port().send_buffers.take();
    if (buffer == nullptr)
        return false;
    join_at(buffer->start);
    if (post_send(*buffer, size))
        return true;
    buffer->release();
    return false;
}

bool OfiChannel::inject(ucs::Bytes datagram) noexcept {
    return is_accepted(
        fi_inject(port().endpoint.get(), datagram.data(), datagram.size(), destination_));
}

/// Takes the buffer, unless it gives false.
bool OfiChannel::post_send(PoolBuffer& buffer, std::size_t size) noexcept {
    if (size <= port().fabric.inject_size()) {
        if (!inject({buffer.start, size}))
            return false;
        buffer.release();
        return true;
    }
    buffer.sender = id();
    if (!is_accepted(fi_send(port().endpoint.get(), buffer.start, size, buffer.descriptor,
                             destination_, static_cast<Posted*>(&buffer))))
        return false;
    buffer.unlink();
    ++posted_sends_;
    return true;
}

bool OfiChannel::is_accepted(ssize_t result) noexcept {
    if (result != 0 && result != -FI_EAGAIN) [[unlikely]]
        end_soon();
    return result == 0;
}

void OfiChannel::on_send_end(int error) noexcept {
    assert(posted_sends_ != 0);
    --posted_sends_;
    note_advance();
    if (error != 0) [[unlikely]]
        end_soon();
}

// One-sided operations.

ucs::Time OfiChannel::send_due() noexcept {
    const ucs::Time for_recall = rma_.confirm_recall();
    return std::min(for_recall, LosslessChannel::send_due());
}

bool OfiChannel::on_control(const uct::Message& frame) noexcept {
    return LosslessChannel::on_control(frame) || rma_.on_control(frame);
}

void OfiChannel::on_end() noexcept {
    LosslessChannel::on_end();
    rma_.invalidate_exposures();
}

// Liveness.

void OfiChannel::on_check(ucs::Duration now) noexcept {
    if (!awaits_answer())
        listener_probe_ = {};
    else if (listener_probe_.is_pending())
        inquire();
    LosslessChannel::on_check(now);
}

// Ends the channel if the kernel of the peer's host says that the peer is gone.
void OfiChannel::inquire() noexcept {
    const auto listener = port().fabric.listener_of(remote_.name);
    if (!listener)
        return;
    const int error = listener_probe_.advance(*listener);
    if (connecting() && error == ECONNREFUSED)
        end(UCS_ERR_UNREACHABLE, "nobody listens there; the worker is gone");
    else if (connecting() && (error == EHOSTUNREACH || error == ENETUNREACH))
        end(UCS_ERR_UNREACHABLE, "there is no route to its host");
    else if (error == ECONNREFUSED)
        end(UCS_ERR_CONNECTION_RESET);
}

} // namespace weft::ofi
