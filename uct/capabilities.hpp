#pragma once

#include "uct/cell.hpp"
#include "uct/memory.hpp"
#include "uct/region.hpp"
#include "uct/result.hpp"

#include <cstdint>
#include <string_view>

/// What only some channels can do, but for `RemoteAccess`. A channel derives from the interfaces
/// that it has, and lists them in its `Capabilities`.
namespace weft::uct {

class Channel;
struct Message;

/// For a channel that has to be connected, and can be disconnected.
class ConnectionControl {
public:
    /// True until the channel has connected. It has room for a few messages meanwhile, and sends
    /// them as soon as it can, without progress.
    virtual bool connecting() const noexcept = 0;

    /// Moves those messages to another channel, also while the failure to connect is reported.
    /// Gives done, busy if they have left after all, or an error if the other has no room.
    virtual Status hand_over(Channel& successor) noexcept = 0;

    /// Somebody handles the peer's failure, and wants to hear of it soon.
    virtual void guard() noexcept = 0;

    /// Begins to end the channel, for both sides. True if a failure will be reported, after
    /// whatever the peer has sent by the time that it notices.
    virtual bool hang_up() noexcept = 0;

    /// While the channel's failure is being reported: the cause, if the status doesn't say it all.
    virtual std::string_view failure_reason() const noexcept = 0;

protected:
    ~ConnectionControl() = default;
};

/// For a channel whose messages are not durable at commit; see `Durability`. They become so without
/// progress, as soon as the peer has room.
class TransmitQueue {
public:
    /// How far the channel has got in committing. With `Durability::when_acknowledged`, the
    /// position covers the operations of `RemoteAccess` too.
    virtual std::uint64_t position() const noexcept = 0;

    /// Whether everything before that position is durable.
    virtual bool has_sent(std::uint64_t position) noexcept = 0;

    /// Promises that the next message is followed at once by an attempt to send another.
    virtual void expect_more() noexcept {}

protected:
    ~TransmitQueue() = default;
};

/// For a channel whose path can fail while both processes live. The layer above keeps the messages
/// that the peer's host may lack, and sends them again on another channel.
///
/// A message that the peer's host has acknowledged is delivered there before the channel's failure
/// is reported, unless that side calls `sever`.
class Recovery {
public:
    /// Two bounds, which both hold, on the newest messages of a channel.
    struct Tail {
        std::size_t messages = SIZE_MAX;
        std::size_t bytes = SIZE_MAX; ///< of their headers and payloads; the oldest may be cut
    };

    enum class Cause {
        final,   ///< The peer has hung up or is known to be gone, or no other path would help.
        broken,  ///< The path was reset, went silent or never connected. The peer may live.
        refused, ///< The peer's host answered the attempt to connect: no such port is there.
    };

    /// What the peer's host has not acknowledged. It sends nothing, and may take a system call.
    /// Messages that were taken while connecting count too.
    virtual Tail unacknowledged() noexcept = 0;

    /// Asked about ten times a second while a message or a remote access is outstanding. True if
    /// the peer's host has owed an answer since the last call, and has given none. It also asks for
    /// the acknowledgements that would not come by themselves. While the channel is connecting, it
    /// is true until that host has answered.
    virtual bool is_unanswered() noexcept = 0;

    /// Ends the channel at once, with no goodbye and no wait. What has arrived may still be
    /// delivered, or may be dropped. The port reports a failure soon, and can then connect to the
    /// same port again. If the peer notices at all, it finds the channel `broken`.
    virtual void sever() noexcept = 0;

    /// While the channel's failure is being reported.
    virtual Cause cause() const noexcept = 0;

protected:
    ~Recovery() = default;
};

/// For a channel that sends a long payload from where it lies.
class Gather {
public:
    /// Sends the first bytes of `payload`, as a message that is locally complete on return. Gives
    /// their number, or zero when busy.
    ///
    /// The header ends in a 64-bit position. The message may arrive cut into several, each with
    /// that position advanced to its own first byte, and see `Receiver::place`.
    virtual std::size_t send_from(Kind kind, ucs::Bytes header, const Slice& payload) noexcept = 0;

protected:
    ~Gather() = default;
};

/// Makes such a header that of the part which starts `size` bytes later.
inline void advance_position(std::span<std::byte> header, std::size_t size) noexcept {
    std::uint64_t position = 0;
    std::byte* const place = header.last(sizeof position).data();
    std::memcpy(&position, place, sizeof position);
    position += size;
    std::memcpy(place, &position, sizeof position);
}

/// For a channel to a process that this one shares memory with.
class SharedMemory {
public:
    /// Opens what the peer has registered with this transport, `length` bytes at its `address`. A
    /// key that is of no use here gives no access. Throws `std::bad_alloc`.
    virtual RemoteMemory open_key(ucs::Bytes key, std::uint64_t address, std::size_t length) = 0;

    /// Wakes a port that sleeps with `PortOptions::wakeup_on_request`, for what has been committed.
    /// It can miss one that is just being armed, or is out of a wake-up's reach.
    virtual void wake_peer() noexcept = 0;

    /// Asked once for a long transfer: whether it should go through the data area of the ring,
    /// which can bypass the caches, rather than by single copy or in bounce buffers.
    virtual bool prefers_ring() noexcept = 0;

    /// How many payloads can go at once in bounce buffers, which is the fastest way. Each payload
    /// that arrives in one adds to that. Nothing while the channel has no use for such buffers.
    virtual std::optional<std::size_t> spare_buffers() const noexcept = 0;

    /// Whether this many bytes could be sent now, in payloads of the longest size.
    virtual bool has_room_for(std::size_t length, bool ring_only) noexcept = 0;

    /// The next message, if it is sent at once, is part of a transfer that `prefers_ring` has
    /// said yes to. It then takes no bounce buffer.
    virtual void keep_next_in_ring() noexcept = 0;

    /// Whether the peer's port is gone, which progress will report later. It takes a system call.
    virtual bool has_peer_left() const noexcept = 0;

protected:
    ~SharedMemory() = default;
};

/// For a channel that can take a message back while the peer has not begun to read it. The sender
/// can then do the message's work itself, if the peer turns out not to be polling.
class Recall {
public:
    /// Does the work of the messages that are taken back. It makes no call that sends.
    class Handler {
    public:
        /// False leaves this message and all later ones to the peer.
        virtual bool on_recalled(const Message& message) noexcept = 0;

    protected:
        ~Handler() = default;
    };

    enum class Offer { sent, no_room, refused };
    enum class Outcome {
        all,        ///< Each recallable message has been delivered, or handled here.
        some,       ///< The handler has left some to the peer.
        being_read, ///< The peer is reading them now, and nothing was taken back.
    };

    /// As `Channel::send_copy`, in order with all other messages. It is refused unless the peer is
    /// believed to poll, and has a thread that reads the message if it doesn't.
    virtual Offer send_recallable(Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept = 0;

    /// The longest put or get that is faster as such messages than by `RemoteAccess`.
    virtual std::size_t worthwhile_length() const noexcept = 0;

    /// A mark behind all messages so far, and whether the peer has read up to such a mark.
    virtual std::uint32_t mark() const noexcept = 0;
    virtual bool has_read(std::uint32_t mark) const noexcept = 0;

    /// Takes back the unread recallable messages, oldest first. The peer reads no message that
    /// follows one of them until the handler is done with that one.
    virtual Outcome recall(Handler& handler) noexcept = 0;

protected:
    ~Recall() = default;
};

/// Each is null in a channel that lacks it.
struct Capabilities {
    /// A shorter way to `Channel::send`. It comes and goes, but only in calls on the channel or its
    /// port. The others never change.
    CellWriter* cells = nullptr;
    ConnectionControl* connection = nullptr;
    TransmitQueue* transmit_queue = nullptr;
    Recovery* recovery = nullptr;
    Gather* gather = nullptr;
    SharedMemory* shared_memory = nullptr;
    Recall* recall = nullptr;
};

} // namespace weft::uct
