#pragma once

#include "transports/fabric/backoff.hpp"
#include "transports/fabric/channel.hpp"

#include <bit>

namespace weft::fabric {

/// What `LosslessChannel` keeps in `Frame::note`: the low bits of two counts of numbered frames.
/// Those are the messages, the goodbye and the back end's control frames.
struct Sequence {
    static Sequence of(const Frame& frame) noexcept { return std::bit_cast<Sequence>(frame.note); }
    static bool numbers(const Frame& frame) noexcept {
        return frame.is_message() || frame.kind >= Frame::goodbye;
    }

    std::uint16_t number;  ///< how many the sender has sent before this frame
    std::uint16_t arrived; ///< how many the sender has received in order
};

/// A channel for a back end that delivers every frame once, but not always in order, and doesn't
/// say when one has arrived, as libfabric's RDM endpoints do. It numbers frames, puts them back in
/// order and acknowledges them. It repeats nothing, and each side sends one connect request.
class LosslessChannel : public Channel {
public:
    /// How many numbered frames may be unacknowledged, which bounds those that wait for their turn.
    static constexpr std::uint32_t most_in_flight = 512;

    // For the port.

    /// Takes a frame, which may be malformed.
    void on_frame(Buffer& buffer) noexcept;

    bool settle_before_exit() noexcept final;

protected:
    using Channel::Channel;

    // What a back end does for this class. Each is false if the device has no room. After an error
    // the back end calls `end_soon`, and gives false too.

    virtual bool transmit_request(const ConnectRequest& request) noexcept = 0;

    /// Takes a buffer from `make_room`, unless it gives false.
    virtual bool transmit(Buffer& frame) noexcept = 0;
    virtual bool transmit_copy(ucs::Bytes frame) noexcept = 0;

    // These take the place of `Channel`'s three for a back end's fast path.
    bool may_send_numbered() const noexcept { return may_send() && may_number(); }
    Frame next_numbered_frame(uct::Kind kind, std::size_t header_size) const noexcept {
        Frame frame = next_frame(kind, header_size);
        frame.note = next_note();
        return frame;
    }
    void count_numbered_as_sent() noexcept {
        count_as_sent();
        ++next_number_;
        told_arrived_ = arrived_in_order_;
    }

    ucs::Time send_due() noexcept override;
    bool on_control(const uct::Message& frame) noexcept override;
    void on_check(ucs::Duration now) noexcept override;
    void on_end() noexcept override;
    bool awaits_answer() const noexcept final;

private:
    bool post(Buffer& frame) noexcept final;
    void post_control(Buffer& frame) noexcept final;
    void request_ack(std::uint32_t count) noexcept final;
    bool is_quiet() const noexcept final;
    void on_peer_named(const ConnectRequest& request) noexcept final;
    void probe() noexcept final { probe_due_ = true; }

    bool may_number() const noexcept { return unsent_control_ == nullptr && has_room_in_flight(); }
    bool has_room_in_flight() const noexcept {
        return next_number_ - acknowledged_frames_ < most_in_flight;
    }
    std::uint32_t next_note() const noexcept {
        return std::bit_cast<std::uint32_t>(
            Sequence{static_cast<std::uint16_t>(next_number_),
                     static_cast<std::uint16_t>(arrived_in_order_)});
    }
    bool send_frames() noexcept;
    bool send_unnumbered(Frame::Control kind) noexcept;
    bool take_acknowledgement(std::uint16_t arrived) noexcept;
    void hold_back(Buffer& buffer, std::uint16_t number) noexcept;
    void take_in_order(Buffer& buffer) noexcept;

    // Sending. The counts are of numbered frames, and wrap around.
    std::uint32_t next_number_ = 0;
    std::uint32_t acknowledged_frames_ = 0;
    std::uint32_t control_count_ = 0;

    /// Control frames are kept until they are acknowledged, so that an acknowledgement of frames
    /// can be turned into one of messages.
    Buffers controls_;
    Buffer* unsent_control_ = nullptr;

    Backoff backoff_;
    bool request_due_ = true;
    bool probe_due_ = false;
    std::uint32_t probed_messages_ = 0; ///< a receipt for this many has come, or been asked for

    // Receiving.
    std::uint32_t arrived_in_order_ = 0;
    std::uint32_t told_arrived_ = 0;
    std::optional<std::uint32_t> receipt_wanted_at_; ///< by a probe that has overtaken frames
    Buffers held_back_;                              ///< arrived before their turn, in order

    // Telling a peer that is well from one that runs but misses a frame; see `on_check`.
    bool heard_ = false;
    std::uint32_t acknowledged_at_check_ = 0;
    std::uint32_t committed_when_well_ = 0;
    ucs::Duration heard_at_{};
    ucs::Duration stalled_for_{};
};

} // namespace weft::fabric
