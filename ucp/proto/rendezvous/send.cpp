#include "ucp/proto/rendezvous/send.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rendezvous/reader.hpp"
#include "ucp/proto/rendezvous/state.hpp"
#include "ucp/route/rails.hpp"

namespace weft::ucp::rendezvous {

bool Send::advance() noexcept {
    assert(stage_ != Stage::offered);
    return stage_ == Stage::offering ? offer() : push();
}

bool Send::wants_exposure() const noexcept {
    return !exposure_.is_open() && request().attachment.plan->bulk && !data().is_packed() &&
           data().length() != 0 && !peer().ending();
}

std::uint32_t Send::offer_flags() noexcept {
    if (!exposure_.is_open())
        return 0;
    const Plan& plan = *request().attachment.plan;
    const uct::Region& region = data().region();
    Lane& lane = peer().lane;
    const bool is_alone = peer().state<PeerState>().open_offers == 0;
    std::uint32_t flags = wire::Offer::is_exposed | (plan.assist ? wire::Offer::may_assist : 0) |
                          (is_alone ? 0 : wire::Offer::queued) |
                          (region.is_scattered() ? wire::Offer::scattered : 0);
    uct::SharedMemory* shared = lane.channel().capabilities().shared_memory;
    ring_only_ = shared != nullptr && is_alone && region.length >= plan.attributes.bulk_from &&
                 shared->prefers_ring();
    if (has_short_pieces(region))
        flags |= wire::Offer::short_pieces;
    if (ring_only_)
        flags |= wire::Offer::push_is_faster;
    if (is_worth_striping(plan.attributes, data()))
        if (const Rails rails(lane.paths, lane.channel());
            rails.all().size() > 1 || rails.more_to_come())
            flags |= wire::Offer::has_rails;
    return flags;
}

bool Send::offer() noexcept {
    Lane& lane = peer().lane;
    // A buffer is exposed on one channel, so the lane must not change any more.
    if (wants_exposure() && uct::is_connecting(lane.channel())) {
        lane.connect_now();
        return false;
    }
    if (lane.paths.is_held() || !peer().ensure_id(request()))
        return false;
    if (!exposure_.is_on(lane.channel()))
        exposure_.close(UCS_OK);
    if (wants_exposure())
        exposure_.open(lane.channel(), data().region());
    was_exposed_ = exposure_.is_open();
    const wire::ChannelNumber exposed_on =
        was_exposed_ ? lane.paths.find(lane.channel())->number : wire::ChannelNumber::none;
    if (!send_offer({request().attachment.id, data().length(), offer_flags(), exposed_on,
                     exposure_.buffer()}))
        return false;
    stage_ = Stage::offered;
    ++peer().state<PeerState>().open_offers;
    ++peer().worker().state<WorkerState>().open_offers;
    ++peer().worker().state<WorkerState>().offers_made;
    lane.traffic().add(1, 0);
    request().leave_queue();
    if (is_gathered(request()))
        lane.paths.open_rails();
    return true;
}

Fragment Send::push_stripe() noexcept {
    Lane& lane = peer().lane;
    begin_stripes(request());
    const Rails::Stripe stripe = Rails(lane.paths, lane.channel()).next_stripe(data().length());
    const wire::Data header{receive_, data().offset()};
    return stripe.rail != nullptr && send_stripe(stripe, header, data()) != 0 ? Fragment::sent
                                                                              : Fragment::no_room;
}

// Where two pushes cross, each fragment that arrives brings the bounce buffer for one that leaves.
// If none comes, the peer is doing something else, and the push goes on through the ring.
bool Send::waits_for_bounce_buffer() noexcept {
    constexpr ucs::Duration longest_wait = std::chrono::microseconds(200);
    const bool has_run_out = peer().lane.spare_buffers().value_or(1) == 0;
    if (ring_only_ || !has_run_out || peer().state<PeerState>().pushed_receives == 0) {
        waiting_since_ = ucs::never;
        return false;
    }
    const ucs::Time now = ucs::now();
    waiting_since_ = std::min(waiting_since_, now);
    return now - waiting_since_ < longest_wait;
}

bool Send::push() noexcept {
    if (waits_for_bounce_buffer())
        return false;
    const Fragment fragment =
        stage_ == Stage::pushing_stripes && request().attachment.plan->attributes.gathers
            ? push_stripe()
            : send_fragment(request(), wire::Data{receive_, data().offset()}, ring_only_);
    if (fragment == Fragment::empty) {
        finish(data().explain_failure());
    } else if (fragment == Fragment::sent && data().remaining() == 0) {
        stage_ = Stage::offered;
        // The receiver may be reading an exposed buffer instead of taking these fragments.
        if (exposure_.is_open())
            request().leave_queue();
        else
            peer().finish_sent(request());
    }
    return fragment != Fragment::no_room;
}

void Send::abandon() noexcept {
    if (stage_ <= Stage::offered)
        return;
    stage_ = Stage::offered;
    peer().send_control(wire::Revoke{receive_, UCS_ERR_CONNECTION_RESET});
}

void Send::release(Status status) noexcept {
    exposure_.close(status);
    if (const std::unique_ptr<RailExposures> on_rails{std::exchange(on_rails_, nullptr)})
        for (Exposure& exposure : *on_rails)
            exposure.close(status);
    if (stage_ != Stage::offering) {
        --peer().state<PeerState>().open_offers;
        --peer().worker().state<WorkerState>().open_offers;
    }
}

// The send may yet hear on another channel that it has been received.
bool Send::survives_loss_of(uct::Channel& channel) noexcept {
    exposure_.close_if_on(channel);
    if (on_rails_ != nullptr)
        for (Exposure& exposure : *on_rails_)
            exposure.close_if_on(channel);
    return true;
}

void Send::on_accept(const wire::Accept& header) noexcept {
    if (stage_ == Stage::offering || header.offset >= data().length() ||
        (!was_exposed_ && header.offset != data().offset()))
        return peer().condemn(UCS_ERR_IO_ERROR, "it asked for data that was not offered");
    data().seek(header.offset);
    receive_ = header.receive;
    stage_ =
        header.any_order != 0 && is_gathered(request()) ? Stage::pushing_stripes : Stage::pushing;
    peer().queues.push_data(request());
}

void Send::on_invite(const wire::Invite& header) noexcept {
    if (exposure_.is_open() && request().attachment.plan->assist)
        exposure_.access().assistance()->assist_read(exposure_.buffer(), data().region(),
                                                     header.target);
}

void Send::on_borrow(uct::Channel& rail, const wire::Borrow& header) noexcept {
    if (stage_ == Stage::offering || !exposure_.is_open() || !peer().lane.paths.greet(rail))
        return;
    if (on_rails_ == nullptr)
        on_rails_ = new (std::nothrow) RailExposures;
    if (on_rails_ == nullptr ||
        std::ranges::any_of(*on_rails_, [&](const Exposure& each) { return each.is_on(rail); }))
        return;
    Exposure* const unused = std::ranges::find(*on_rails_, false, &Exposure::is_open);
    if (unused != on_rails_->end() && unused->open(rail, data().region()))
        send_on(rail, wire::Lent{header.receive, unused->buffer()});
}

void Send::on_done(const wire::Done& header) noexcept {
    if (stage_ == Stage::offering)
        return;
    stage_ = Stage::offered;
    finish(wire::status_from(header.status));
}

void on_accept(Peer& peer, const wire::Accept& header) noexcept {
    if (Send* send = peer.find<Send>(header.send))
        send->on_accept(header);
    else
        peer.send_control(wire::Revoke{header.receive, UCS_ERR_CONNECTION_RESET});
}

void on_invite(Peer& peer, const wire::Invite& header) noexcept {
    if (Send* send = peer.find<Send>(header.send))
        send->on_invite(header);
}

void on_borrow(Peer& peer, uct::Channel& rail, const wire::Borrow& header) noexcept {
    if (Send* send = peer.find<Send>(header.send))
        send->on_borrow(rail, header);
}

void on_done(Peer& peer, const wire::Done& header) noexcept {
    if (Send* send = peer.find<Send>(header.send))
        send->on_done(header);
}

} // namespace weft::ucp::rendezvous
