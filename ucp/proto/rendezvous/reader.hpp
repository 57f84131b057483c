#pragma once

#include "ucp/core/peer.hpp"
#include "ucp/route/rails.hpp"

namespace weft::ucp::rendezvous {

/// The kernel pins each piece by itself, which takes as long as copying a few KiB. Such data can go
/// by single copy, but a sender that is free to push it is faster.
inline bool has_short_pieces(const uct::Region& region) noexcept {
    return region.pieces > 1 && region.average_piece() < 32 * ucs::KiB;
}

/// Whether the rest of `data` should be read over several rails, if there are any.
inline bool is_worth_striping(const uct::Attributes& channel, const Cursor& data) noexcept {
    return channel.copier == uct::Copier::device && data.region().pieces == 0 &&
           data.remaining() >= 256 * ucs::KiB;
}

enum class Sharing : bool { alone, assisted };

/// The part of a receive that reads the sender's exposed buffer, by single copy or by RDMA. It is
/// the one engine for both: single copy is the case of one rail.
///
/// The first rail is the channel that the offer came through. A buffer is exposed on one channel,
/// so on each further rail the reader borrows it from the sender. It never depends on the sender
/// for that: what a rail can't do, or has not begun by the time that the first is free, the first
/// reads.
class Reader : public Operation {
public:
    void on_lent(const uct::Channel& channel, const uct::RemoteBuffer& source) noexcept;

protected:
    explicit Reader(ucs::SlotId send) noexcept : send_(send) {}
    ~Reader() = default;

    ucs::SlotId send() const noexcept { return send_; }

    /// The offer's buffer can be read through this channel, until `forget_source`.
    void set_source(uct::Channel& channel, const wire::Offer& offer) noexcept;
    void forget_source() noexcept { first_.source.reset(); }
    bool has_source() const noexcept { return first_.source.has_value(); }

    /// Whether the source is on that channel, or the channel is one of the rails.
    bool uses(const uct::Channel& channel) const noexcept;

    /// Starts to read from the cursor to the end. False if that is not possible now.
    bool start_reading(Sharing sharing) noexcept;

    /// On return, nothing writes to the buffer any more.
    void stop_reading() noexcept;

    /// Reading has stopped, and the data is there up to the cursor. `UCS_ERR_CANCELED` means that
    /// the send has ended. After another error, the sender may still push the rest.
    virtual void on_read_end(Status status) noexcept = 0;

private:
    struct Rail : Posted<Rail> {
        bool has_share() const noexcept { return begin != end; }
        void on_completion(Status status) noexcept { reader->on_share_end(*this, status); }

        Reader* reader = nullptr;
        uct::Channel* channel = nullptr;
        std::optional<uct::RemoteBuffer> source;
        std::size_t begin = 0; ///< its share of this round, which is empty once that has been read
        std::size_t end = 0;
    };

    struct FurtherRails {
        std::array<Rail, most_rails - 1> rails;
        std::size_t count = 0;
    };

    std::span<Rail> further() const noexcept;
    Rail* find(const uct::Channel& channel) const noexcept;
    Rail* borrow(uct::Channel& channel) noexcept;
    bool post(Rail& rail, Sharing sharing = Sharing::alone) noexcept;
    void plan_round() noexcept;
    std::size_t share_out(const Rails& rails) noexcept;
    void on_share_end(Rail& rail, Status status) noexcept;
    void carry_on() noexcept;

    ucs::SlotId send_;
    Rail first_;
    FurtherRails* further_ = nullptr; ///< owned; made when a message is first striped
    std::size_t round_end_ = 0;
    bool expects_rails_ = false; ///< The sender has rails that this side may not have heard from.
};

} // namespace weft::ucp::rendezvous
