#include "ucp/proto/rendezvous/reader.hpp"

#include "ucs/log.hpp"

namespace weft::ucp::rendezvous {

namespace {

constexpr std::size_t share_grain = 4 * ucs::KiB;

bool is_device(const uct::Channel& channel) noexcept {
    return channel.attributes().copier == uct::Copier::device;
}

} // namespace

void Reader::set_source(uct::Channel& channel, const wire::Offer& offer) noexcept {
    first_.reader = this;
    first_.channel = &channel;
    first_.source = offer.buffer;
    expects_rails_ =
        (offer.flags & wire::Offer::has_rails) != 0 && peer().lane.paths.max_rails() > 1;
}

std::span<Reader::Rail> Reader::further() const noexcept {
    return further_ != nullptr ? std::span(further_->rails).first(further_->count)
                               : std::span<Rail>();
}

Reader::Rail* Reader::find(const uct::Channel& channel) const noexcept {
    const std::span<Rail> rails = further();
    const auto found = std::ranges::find(rails, &channel, &Rail::channel);
    return found != rails.end() ? &*found : nullptr;
}

bool Reader::uses(const uct::Channel& channel) const noexcept {
    return has_source() && (first_.channel == &channel || find(channel) != nullptr);
}

bool Reader::start_reading(Sharing sharing) noexcept {
    assert(has_source() && !first_.is_posted());
    plan_round();
    if (!post(first_, sharing)) {
        stop_reading();
        return false;
    }
    WEFT_LOG(data, "reading {} bytes from {} by {}{}", data().remaining(), peer().describe(),
             first_.channel->attributes().bulk,
             sharing == Sharing::assisted ? ", with its help" : "");
    if (sharing == Sharing::assisted)
        peer().send_control(wire::Invite{
            send_, first_.channel->remote_access()->assistance()->describe(data().region())});
    return true;
}

void Reader::stop_reading() noexcept {
    first_.cancel_posted();
    for (Rail& rail : further())
        rail.cancel_posted();
    delete std::exchange(further_, nullptr);
}

bool Reader::post(Rail& rail, Sharing sharing) noexcept {
    WEFT_PROFILE(protocol, "start RDMA", rail.end - rail.begin);
    if (!is_device(*rail.channel))
        profiled.discard();
    uct::RemoteAccess& access = *rail.channel->remote_access();
    uct::Region target = data().region();
    target.length = rail.end;
    assert(sharing == Sharing::alone || rail.begin == 0);
    return rail.note_result(*rail.channel,
                            sharing == Sharing::assisted
                                ? access.assistance()->lead_read(*rail.source, target, rail)
                                : access.read(*rail.source, target, rail.begin, rail));
}

/// While another rail is connecting, a round takes only half of what is left.
void Reader::plan_round() noexcept {
    first_.begin = data().offset();
    first_.end = round_end_ = data().length();
    if (!is_worth_striping(first_.channel->attributes(), data()))
        return;
    const Rails rails(peer().lane.paths, *first_.channel);
    if (rails.more_to_come() || (expects_rails_ && rails.all().size() == 1))
        first_.end = round_end_ -= data().remaining() / 2;
    if (rails.all().size() > 1)
        first_.end = share_out(rails);
}

/// Gives the further rails their shares, from the back, and returns where those begin.
std::size_t Reader::share_out(const Rails& rails) noexcept {
    const auto length = static_cast<double>(round_end_ - data().offset());
    std::size_t end = round_end_;
    for (const Paths::Path* path : rails.all().subspan(1)) {
        Rail* rail = find(*path->channel);
        if (rail == nullptr)
            rail = borrow(*path->channel);
        if (rail == nullptr)
            continue;
        const double share = rail->channel->attributes().bandwidth / rails.bandwidth();
        rail->end = end;
        rail->begin = end -= static_cast<std::size_t>(length * share) / share_grain * share_grain;
        if (rail->source && rail->has_share())
            post(*rail);
    }
    return end;
}

Reader::Rail* Reader::borrow(uct::Channel& channel) noexcept {
    if (further_ == nullptr)
        further_ = new (std::nothrow) FurtherRails;
    if (further_ == nullptr || further_->count == further_->rails.size() ||
        !peer().ensure_id(request()) ||
        !send_on(channel, wire::Borrow{send_, request().attachment.id}))
        return nullptr;
    Rail& rail = further_->rails[further_->count++];
    rail.reader = this;
    rail.channel = &channel;
    return &rail;
}

void Reader::on_lent(const uct::Channel& channel, const uct::RemoteBuffer& source) noexcept {
    Rail* rail = find(channel);
    if (rail == nullptr || rail->source)
        return;
    rail->source = source;
    if (rail->has_share())
        post(*rail);
}

void Reader::on_share_end(Rail& rail, Status status) noexcept {
    if (status == UCS_OK) {
        peer().lane.paths.count_bulk(*rail.channel, rail.end - rail.begin);
        rail.begin = rail.end;
    } else if (&rail == &first_) {
        stop_reading();
        // A device may cancel a read because the sender has withdrawn some other buffer. If this
        // send has ended, the sender says so when it is asked to push.
        const bool may_be_wrong = status == UCS_ERR_CANCELED && is_device(*rail.channel);
        return on_read_end(may_be_wrong ? UCS_ERR_IO_ERROR : status);
    } else {
        rail.source.reset();
    }
    carry_on();
}

/// Keeps the first rail busy, until nothing is left.
void Reader::carry_on() noexcept {
    if (first_.is_posted())
        return;
    const std::span<Rail> rails = further();
    const auto stalled = std::ranges::find_if(
        rails, [](const Rail& rail) { return !rail.is_posted() && rail.has_share(); });
    if (stalled != rails.end()) {
        first_.end = stalled->end;
        first_.begin = std::exchange(stalled->begin, stalled->end);
    } else if (std::ranges::any_of(rails, &Rail::is_posted)) {
        return;
    } else if (data().seek(round_end_); data().remaining() == 0) {
        return on_read_end(UCS_OK);
    } else {
        plan_round();
    }
    if (!post(first_)) {
        stop_reading();
        on_read_end(UCS_ERR_NO_RESOURCE);
    }
}

} // namespace weft::ucp::rendezvous
