#pragma once

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"
#include "uct/attributes.hpp"
#include "uct/capabilities.hpp"
#include "uct/remote_access.hpp"

#include <algorithm>
#include <cstdint>
#include <string>

namespace weft::uct {

/// A message as it arrives. The bytes belong to the transport, and last for one delivery.
struct Message {
    Kind kind;
    ucs::Bytes header;
    ucs::Bytes payload;
};

/// Room for one outgoing message; false when the channel is busy.
struct Reservation {
    std::byte* header = nullptr;
    std::byte* payload = nullptr;

    explicit operator bool() const noexcept { return header != nullptr; }
};

/// A two-way connection to one remote port, reliable and ordered. A pair of ports has one channel,
/// whichever side connects first. The port owns it, and destroys it after reporting its failure.
class Channel {
public:
    Channel() = default;
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    // For the layer above. No transport reads or writes these.
    void* user = nullptr;
    std::uint64_t received = 0; ///< that layer's count of what has arrived
    Channel* outlet = this;     ///< what that layer sends through

    const Capabilities& capabilities() const noexcept { return capabilities_; }

    virtual const Attributes& attributes() const noexcept = 0;

    /// Names the peer, for people.
    virtual std::string describe_peer() const = 0;

    /// Gets room for a message. The caller fills it and commits it. Between the two it makes no
    /// call on the port or any of its channels. A channel that is failing stays busy
    /// until the port reports the failure. One that needs a handshake begins it at the first call.
    virtual Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept = 0;

    /// Sends the reserved message, whose payload may have turned out shorter. The message will
    /// arrive after all earlier ones, even if this side never calls progress again.
    /// `Attributes::durability` says from when it also survives this process's death.
    virtual void commit(Kind kind, std::size_t header_size, std::size_t payload_size) noexcept = 0;

    /// Reserve and commit in one call. False when busy. A transport overrides these two only to be
    /// faster.
    virtual bool send_copy(Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
        const Reservation room = reserve(header.size(), payload.size());
        if (!room)
            return false;
        ucs::copy(room.payload, payload.data(), payload.size());
        ucs::copy_short(room.header, header.data(), header.size());
        commit(kind, header.size(), payload.size());
        return true;
    }

    /// The same for a header of one word.
    [[gnu::noinline]] virtual bool send(Kind kind, std::uint64_t header,
                                        ucs::Bytes payload) noexcept {
        return Channel::send_copy(kind, ucs::bytes_of(header), payload);
    }

    /// Remote completion: ends when every message committed so far is where the peer's progress
    /// will find it, and every remote access posted so far has ended. Gives done, posted or busy.
    /// It needs no progress from a peer that has room. A channel with a `TransmitQueue` never gives
    /// posted.
    virtual Status flush(Completion& completion) noexcept = 0;

    /// Null without that capability. A transport may set it up at the first call.
    virtual RemoteAccess* remote_access() noexcept { return nullptr; }

    /// Takes a message that another channel had queued while connecting; see
    /// `ConnectionControl::hand_over`. False if there is no room. A channel with
    /// `ConnectionControl` takes it even past its limit on early messages, and even after failing
    /// to connect, since its own `hand_over` passes it on.
    virtual bool take_over(const Message& message) noexcept {
        return message.payload.size() <= attributes().max_payload &&
               send_copy(message.kind, message.header, message.payload);
    }

protected:
    ~Channel() = default;

    Capabilities capabilities_;
};

inline bool is_connecting(const Channel& channel) noexcept {
    const ConnectionControl* connection = channel.capabilities().connection;
    return connection != nullptr && connection->connecting();
}

/// Whether all that the channel has committed is safe from this process's death.
inline bool has_sent_all(const Channel& channel) noexcept {
    TransmitQueue* queue = channel.capabilities().transmit_queue;
    return queue == nullptr || queue->has_sent(queue->position());
}

} // namespace weft::uct
