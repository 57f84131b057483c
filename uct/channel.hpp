#pragma once

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"
#include "uct/attributes.hpp"
#include "uct/bulk_copy.hpp"
#include "uct/memory.hpp"
#include "uct/result.hpp"

#include <cstdint>
#include <string>

namespace weft::uct {

/// What a message is, to the layer above. Values from `first_transport_kind` up are the
/// transport's own, and are never delivered.
using Kind = std::uint8_t;
constexpr Kind first_transport_kind = 0xf0;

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
    /// For the layer above. It is null until that layer sets it.
    void* user = nullptr;

    virtual const Attributes& attributes() const noexcept = 0;

    /// Names the peer, for people.
    virtual std::string describe_peer() const = 0;

    /// Gets room for a message. The caller fills it and commits it, with no other call on the port
    /// between. A channel that is failing stays busy until the port reports the failure.
    virtual Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept = 0;

    /// Sends the reserved message, whose payload may have turned out shorter. That is its local
    /// completion: it will arrive, after all earlier ones, even if this side never calls progress
    /// again or exits.
    virtual void commit(Kind kind, std::size_t header_size, std::size_t payload_size) noexcept = 0;

    /// Reserve and commit in one call, for a header of one word. False when busy. A transport
    /// overrides it only to be faster.
    [[gnu::noinline]] virtual bool send(Kind kind, std::uint64_t header,
                                        ucs::Bytes payload) noexcept {
        const Reservation room = reserve(sizeof header, payload.size());
        if (!room)
            return false;
        ucs::copy(room.payload, payload.data(), payload.size());
        std::memcpy(room.header, &header, sizeof header);
        commit(kind, sizeof header, payload.size());
        return true;
    }

    /// Null without the capability.
    virtual BulkCopy* bulk() noexcept { return nullptr; }

    /// Opens what the peer registered with this transport, `length` bytes at its `address`. A key
    /// that is of no use here gives no access. Throws `std::bad_alloc`.
    virtual RemoteMemory open_key(ucs::Bytes /*key*/, std::uint64_t /*address*/,
                                  std::size_t /*length*/) {
        return {};
    }

    /// Remote completion: ends when every message committed so far is where the peer's progress
    /// will find it, and every copy posted so far has ended. Gives done, posted or busy. It needs
    /// no progress from the peer.
    virtual Status flush(Completion& completion) noexcept = 0;

    /// Ends a posted operation without its completion. On return nobody touches its buffer, so it
    /// waits for a write that the peer has begun.
    virtual void cancel(Completion& completion) noexcept = 0;

protected:
    ~Channel() = default;
};

} // namespace weft::uct
