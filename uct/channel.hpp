#pragma once

#include "ucs/bytes.hpp"
#include "ucs/copy.hpp"
#include "uct/attributes.hpp"
#include "uct/bulk_copy.hpp"
#include "uct/cell.hpp"
#include "uct/device_access.hpp"
#include "uct/memory.hpp"
#include "uct/result.hpp"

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
    /// For the layer above. It is null until that layer sets it.
    void* user = nullptr;

    /// If not null, a shorter way to `send`. It changes only in calls on the channel or its port.
    CellWriter* cells() const noexcept { return cells_; }

    virtual const Attributes& attributes() const noexcept = 0;

    /// Names the peer, for people.
    virtual std::string describe_peer() const = 0;

    /// While its failure is being reported: the cause, if the status doesn't say it all.
    virtual std::string_view failure_reason() const noexcept { return {}; }

    /// Gets room for a message. The caller fills it and commits it. Between the two it makes no
    /// call on the port or any of its channels. A channel that is failing stays busy
    /// until the port reports the failure. One that `dials` begins to at the first call.
    virtual Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept = 0;

    /// Sends the reserved message, whose payload may have turned out shorter. That is its local
    /// completion: it will arrive, after all earlier ones, even if this side never calls progress
    /// again or exits. But see `has_sent`.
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

    /// With `Attributes::gathers`: sends the first bytes of `payload` from where they lie, as a
    /// message that is locally complete on return. Gives their number, or zero when busy.
    ///
    /// The header ends in a 64-bit position. The message may arrive cut into several, each with
    /// that position advanced to its own first byte, and see `Receiver::place`.
    virtual std::size_t send_from(Kind /*kind*/, ucs::Bytes /*header*/,
                                  const Slice& /*payload*/) noexcept {
        return 0;
    }

    /// Promises that the next message is followed at once by an attempt to send another.
    virtual void expect_more() noexcept {}

    /// Wakes a port that sleeps with `PortOptions::wakeup_on_request`, for what has been committed.
    /// It can miss one that is just being armed, or is out of a wake-up's reach.
    virtual void wake_peer() noexcept {}

    /// True until a channel that dials has connected. It has room for a few messages meanwhile,
    /// and sends them as soon as it can, without progress.
    virtual bool connecting() const noexcept { return false; }

    /// Moves those messages to a new channel, also while the failure to connect is reported. Gives
    /// done, busy if they have left after all, or an error if the other has no room.
    virtual Status hand_over(Channel& /*successor*/) noexcept { return busy; }

    /// A successor's part of that. False if it has no room.
    bool take_over(const Message& message) noexcept {
        return message.payload.size() <= attributes().max_payload &&
               send_copy(message.kind, message.header, message.payload);
    }

    /// With `Attributes::buffers`: how far the channel has got in committing, and whether all
    /// before such a position has left this host. Until then it could die with the process. It
    /// leaves without progress, as soon as the peer has room. With `Attributes::acknowledges` it
    /// has to have arrived, and the position covers copies too.
    virtual std::uint64_t position() const noexcept { return 0; }
    virtual bool has_sent(std::uint64_t /*position*/) noexcept { return true; }

    /// Somebody handles the peer's failure, and wants to hear of it soon.
    virtual void guard() noexcept {}

    /// Begins to end the channel, for both sides. True if a failure will be reported, after
    /// whatever the peer has sent by the time that it notices.
    virtual bool hang_up() noexcept { return false; }

    /// Asked once for each lone transfer of `Attributes::bulk_from` or more: whether it should go
    /// as messages after all.
    virtual bool favours_messages() noexcept { return false; }

    /// Null without the capability.
    virtual BulkCopy* bulk() noexcept { return nullptr; }
    virtual DeviceAccess* device_access() noexcept { return nullptr; }

    /// Opens what the peer registered with this transport, `length` bytes at its `address`. A key
    /// that is of no use here gives no access. Throws `std::bad_alloc`.
    virtual RemoteMemory open_key(ucs::Bytes /*key*/, std::uint64_t /*address*/,
                                  std::size_t /*length*/) {
        return {};
    }

    /// Remote completion: ends when every message committed so far is where the peer's progress
    /// will find it, and every copy posted so far has ended. Gives done, posted or busy. It needs
    /// no progress from a peer that has room. One that `buffers` never gives posted.
    virtual Status flush(Completion& completion) noexcept = 0;

    /// Ends a posted operation without its completion. On return nobody touches its buffer, so it
    /// waits for a write that the peer has begun.
    virtual void cancel(Completion& completion) noexcept = 0;

protected:
    ~Channel() = default;

    void lend_cells(CellWriter* cells) noexcept { cells_ = cells; }

private:
    CellWriter* cells_ = nullptr;
};

} // namespace weft::uct
