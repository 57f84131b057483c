#pragma once

#include "transports/fabric/buffer.hpp"
#include "ucs/slot_map.hpp"
#include "uct/channel.hpp"

/// The formats that all back ends share. Numbers are little-endian. Each back end adds its own
/// addressing, and has the version number in its port's address.
namespace weft::fabric {

/// Tells the receiving port the id of the sender's channel. The sender's address goes with it.
struct ConnectRequest {
    static constexpr std::uint64_t wants_reply = 1;

    /// The sender has given up the channel that `channel` names. If that is none, the sender has as
    /// many peers as it takes.
    static constexpr std::uint64_t reject = 2;

    ConnectRequest make_reject(std::uint64_t from_port) const noexcept {
        return {.to_port = from_port, .channel = heard, .heard = channel, .flags = reject};
    }

    std::uint64_t to_port;
    ucs::SlotId channel;
    ucs::SlotId heard;    ///< the id of the receiver's channel, if the sender knows it
    std::uint64_t serial; ///< greater for each channel that the sender makes
    std::uint64_t flags;
};

/// The start of every message and control frame. The header follows, padded to a word, and then the
/// payload.
struct Frame {
    static constexpr std::size_t word = 8;
    static constexpr std::size_t overhead = word + uct::max_header;

    /// The credit: how many messages may be sent and not yet delivered to the receiver's owner.
    /// Control frames need none.
    static constexpr std::uint32_t window = 128;

    enum Control : uct::Kind {
        receipt = uct::first_transport_kind, ///< only returns credit and acknowledges
        probe,   ///< asks for a receipt; like the next, only `LosslessChannel` sends it
        reset,   ///< the sender has given the channel up
        goodbye, ///< has a `Goodbye`
        first_of_back_end,
    };

    static constexpr std::size_t size_for(std::size_t header_bytes,
                                          std::size_t payload_bytes) noexcept {
        return word + ucs::align_up(header_bytes, word) + payload_bytes;
    }

    /// The buffer must be long enough.
    static Frame in(const Buffer& buffer) noexcept {
        return *ucs::read_as<Frame>({buffer.data, sizeof(Frame)});
    }

    void store_in(Buffer& buffer) const noexcept { std::memcpy(buffer.data, this, sizeof *this); }

    bool is_message() const noexcept { return kind < uct::first_transport_kind; }
    std::size_t payload_offset() const noexcept { return size_for(header_size, 0); }

    std::uint32_t note;      ///< belongs to the subclass of `Channel` that carries the frame
    std::uint16_t delivered; ///< the low bits of how many messages the sender's owner has had
    uct::Kind kind;
    std::uint8_t header_size;
};

static_assert(sizeof(Frame) == Frame::word);

/// The sender will send no more than this many messages in all.
struct Goodbye {
    std::uint32_t messages;
};

/// Writes a frame's first word and its padding, and sets the buffer's size. The caller writes the
/// header and the payload.
inline void lay_out(Buffer& buffer, const Frame& frame, std::size_t payload_size) noexcept {
    frame.store_in(buffer);
    for (std::size_t at = sizeof frame + frame.header_size; at < frame.payload_offset(); ++at)
        buffer.data[at] = {};
    buffer.size = static_cast<std::uint32_t>(frame.payload_offset() + payload_size);
}

/// Writes a whole frame whose header is one word.
template <auto Copy = ucs::copy>
[[gnu::always_inline]] inline void fill(Buffer& buffer, const Frame& frame, std::uint64_t header,
                                        ucs::Bytes payload) noexcept {
    std::byte* const start = buffer.data;
    buffer.size = static_cast<std::uint32_t>(Frame::size_for(sizeof header, payload.size()));
    std::memcpy(start, &frame, sizeof frame);
    std::memcpy(start + sizeof frame, &header, sizeof header);
    Copy(start + sizeof frame + sizeof header, payload.data(), payload.size());
}

inline void set_note(Buffer& frame, std::uint32_t note) noexcept {
    std::memcpy(frame.data + offsetof(Frame, note), &note, sizeof note);
}

/// A frame on the heap, or null if memory has run out.
inline Buffer* make_frame(const uct::Message& message) noexcept {
    const Frame frame{.kind = message.kind,
                      .header_size = static_cast<std::uint8_t>(message.header.size())};
    Buffer* buffer = Buffer::make(frame.payload_offset() + message.payload.size());
    if (buffer != nullptr) {
        std::ranges::copy(message.header, buffer->data + sizeof frame);
        std::ranges::copy(message.payload, buffer->data + frame.payload_offset());
        lay_out(*buffer, frame, message.payload.size());
    }
    return buffer;
}

/// The contents of a frame whose lengths have been checked.
inline uct::Message message_in(const Buffer& buffer) noexcept {
    const Frame frame = Frame::in(buffer);
    return {frame.kind, buffer.bytes().subspan(sizeof frame, frame.header_size),
            buffer.bytes().subspan(frame.payload_offset())};
}

/// How far a count, of which a frame has only the low bits, is ahead of one that is known.
inline int lead_of(std::uint16_t low_bits, std::uint32_t known) noexcept {
    return static_cast<std::int16_t>(low_bits - known);
}

} // namespace weft::fabric
