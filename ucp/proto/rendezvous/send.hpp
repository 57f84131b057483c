#pragma once

#include "ucp/core/exposure.hpp"
#include "ucp/core/fragments.hpp"

namespace weft::ucp::rendezvous {

/// A message whose data stays with the sender until the receiver has a buffer for it.
///
/// It sends an offer, in a header that is the subclass's, and exposes its buffer if the lane can.
/// The receiver then picks the way; see receive.hpp.
class Send : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::rendezvous_send;

    bool advance() noexcept final;
    void abandon() noexcept final;
    void release(Status status) noexcept override;
    bool survives_loss_of(uct::Channel& channel) noexcept final;
    const char* awaits() const noexcept final {
        return stage_ == Stage::offered ? "the peer to receive it" : nullptr;
    }

    void on_accept(const wire::Accept& header) noexcept;
    void on_invite(const wire::Invite& header) noexcept;
    void on_borrow(uct::Channel& rail, const wire::Borrow& header) noexcept;
    void on_done(const wire::Done& header) noexcept;

protected:
    Send() = default;
    ~Send() = default;

    /// False if there is no room.
    virtual bool send_offer(const wire::Offer& offer) noexcept = 0;

private:
    /// offering → offered. From there, each acceptance leads to one of the other two, and the last
    /// fragment leads back.
    enum class Stage : std::uint8_t { offering, offered, pushing, pushing_stripes };

    using RailExposures = std::array<Exposure, most_rails>;

    bool wants_exposure() const noexcept;
    std::uint32_t offer_flags() noexcept;
    bool offer() noexcept;
    bool waits_for_bounce_buffer() noexcept;
    bool push() noexcept;
    Fragment push_stripe() noexcept;

    Stage stage_ = Stage::offering;
    bool was_exposed_ = false;                ///< by the offer, though that channel may be gone
    bool ring_only_ = false;                  ///< by `uct::SharedMemory::prefers_ring`
    ucs::SlotId receive_ = ucs::SlotId::none; ///< of the latest acceptance
    ucs::Time waiting_since_ = ucs::never;    ///< for a bounce buffer
    Exposure exposure_;                       ///< on the lane
    RailExposures* on_rails_ = nullptr;       ///< owned; made when the receiver first borrows
};

void on_accept(Peer& peer, const wire::Accept& header) noexcept;
void on_invite(Peer& peer, const wire::Invite& header) noexcept;
void on_borrow(Peer& peer, uct::Channel& rail, const wire::Borrow& header) noexcept;
void on_done(Peer& peer, const wire::Done& header) noexcept;

} // namespace weft::ucp::rendezvous
