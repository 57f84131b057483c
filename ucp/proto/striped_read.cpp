#include "ucp/proto/striped_read.hpp"

#include "ucp/worker.hpp"

namespace weft::ucp {

/// A transfer's use of each rail. A receive's first is the channel of the offer.
struct Stripes {
    struct Part : uct::Completion {
        Request* request;
        uct::Channel* rail;
        std::optional<uct::RemoteBuffer> window;
        std::size_t begin; ///< its share of this round, which is empty once that has been read
        std::size_t end;
        bool reading;
    };

    std::span<Part> all() noexcept { return std::span(parts).first(count); }

    Part* find(const uct::Channel& rail) noexcept {
        const auto found = std::ranges::find(all(), &rail, &Part::rail);
        return found != all().end() ? &*found : nullptr;
    }

    Part* add(Request& request, uct::Channel& rail) noexcept {
        return count < parts.size() ? &(parts[count++] = {{}, &request, &rail}) : nullptr;
    }

    std::array<Part, most_rails> parts;
    std::size_t count = 0;
    std::size_t round_end = 0;
    bool expects_rails = false;
};

} // namespace weft::ucp

namespace weft::ucp::rendezvous {

namespace {

using Part = Stripes::Part;

constexpr std::size_t part_grain = 4 * ucs::KiB;

Stripes* stripes_of(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    if (!transfer.striped) {
        transfer.stripes = new (std::nothrow) Stripes;
        transfer.striped = transfer.stripes != nullptr;
    }
    return transfer.stripes;
}

void on_part_end(uct::Completion& completion, Status status) noexcept;

bool start_reading(Part& part) noexcept {
    WEFT_PROFILE(protocol, "start RDMA", part.end - part.begin);
    uct::Region target = part.request->data.region();
    target.length = part.end;
    part.notify = on_part_end;
    return part.reading = part.rail->remote_access()->read(*part.window, target, part.begin,
                                                           part) == uct::posted;
}

/// Gives other rails their shares, from the back, and returns where those begin.
std::size_t share_out(Request& request, const Paths::Rails& rails) noexcept {
    Stripes& stripes = *request.transfer.stripes;
    const auto length = static_cast<double>(stripes.round_end - request.data.offset());
    std::size_t end = stripes.round_end;
    for (const Paths::Path* rail : rails.all().subspan(1)) {
        uct::Channel& channel = *rail->channel;
        Part* part = stripes.find(channel);
        if (part == nullptr &&
            Paths::send_on(channel, wire::Borrow{request.transfer.remote_id, request.transfer.id}))
            part = stripes.add(request, channel);
        if (part == nullptr)
            continue;
        const double share = channel.attributes().bandwidth / rails.bandwidth();
        part->end = end;
        part->begin = end -= static_cast<std::size_t>(length * share) / part_grain * part_grain;
        if (part->window && part->begin != part->end)
            start_reading(*part);
    }
    return end;
}

/// While another rail is connecting, a round takes only half of what is left.
void plan_round(Request& request) noexcept {
    Stripes& stripes = *request.transfer.stripes;
    const Cursor& data = request.data;
    Part& first = stripes.parts[0];
    first.begin = data.offset();
    first.end = stripes.round_end = data.length();
    if (!is_worth_striping(data))
        return;
    const Paths::Rails rails = request.peer->paths.rails_beside(*first.rail);
    if (rails.more_to_come || (stripes.expects_rails && rails.count == 1))
        first.end = stripes.round_end -= data.remaining() / 2;
    if (rails.count > 1)
        first.end = share_out(request, rails);
}

void fall_back(Request& request) noexcept {
    end_stripes(request, UCS_ERR_CANCELED);
    accept(request);
}

/// Keeps the first rail busy, and ends the receive when nothing is left.
void carry_on(Request& request) noexcept {
    Stripes& stripes = *request.transfer.stripes;
    Part& first = stripes.parts[0];
    if (first.reading)
        return;
    const auto stalled = std::ranges::find_if(
        stripes.all(), [](const Part& part) { return !part.reading && part.begin != part.end; });
    if (stalled != stripes.all().end()) {
        first.end = stalled->end;
        first.begin = std::exchange(stalled->begin, stalled->end);
    } else if (std::ranges::any_of(stripes.all(), &Part::reading)) {
        return;
    } else if (request.data.seek(stripes.round_end); request.data.remaining() == 0) {
        return succeed(request);
    } else {
        plan_round(request);
    }
    if (!start_reading(first))
        fall_back(request);
}

void on_part_end(uct::Completion& completion, Status status) noexcept {
    auto& part = static_cast<Part&>(completion);
    Request& request = *part.request;
    part.reading = false;
    if (status == UCS_OK) {
        try {
            request.peer->worker().traffic[part.rail->attributes().bulk_label()].add(
                1, part.end - part.begin);
        } catch (const std::bad_alloc&) {
            // Only the count is lost.
        }
        part.begin = part.end;
    } else if (&part == request.transfer.stripes->parts.data()) {
        return fall_back(request); // If the send is no more, the sender will say so.
    } else {
        part.window.reset();
    }
    carry_on(request);
}

} // namespace

bool read_in_stripes(Request& request, const wire::Offer& offer) noexcept {
    Peer& peer = *request.peer;
    uct::Channel* channel = peer.rendezvous.offered_on;
    const Settings& settings = peer.worker().context().settings();
    if ((offer.flags & wire::Offer::has_window) == 0 || channel == nullptr ||
        channel->attributes().copier != uct::Copier::device ||
        channel->remote_access() == nullptr || settings.scheme == Scheme::messages ||
        request.data.is_packed() || is_scattered(request.data.region()))
        return false;
    if (!peer.name(request))
        return false;
    Stripes* stripes = stripes_of(request);
    if (stripes == nullptr)
        return false;
    WEFT_LOG(data, "reading {} bytes from {} by {}", request.data.length(), peer.describe(),
             channel->attributes().bulk);
    stripes->add(request, *channel)->window = offer.window;
    stripes->expects_rails = (offer.flags & wire::Offer::has_rails) != 0 && settings.max_rails > 1;
    carry_on(request);
    return true;
}

void on_borrow(Peer& peer, uct::Channel& rail, const wire::Borrow& header) noexcept {
    Request* request = peer.find(header.send, true);
    uct::RemoteAccess* bulk = rail.remote_access();
    if (request == nullptr || !request->transfer.offered || !request->transfer.exposed ||
        bulk == nullptr)
        return;
    Stripes* stripes = stripes_of(*request);
    Part* part = stripes != nullptr && stripes->find(rail) == nullptr ? stripes->add(*request, rail)
                                                                      : nullptr;
    if (part != nullptr && (part->window = bulk->expose(request->data.region())))
        Paths::send_on(rail, wire::Lent{header.receive, *part->window});
}

void on_lent(Peer& peer, uct::Channel& rail, const wire::Lent& header) noexcept {
    const Request* request = peer.find(header.receive, false);
    Part* part = request != nullptr && request->transfer.striped
                     ? request->transfer.stripes->find(rail)
                     : nullptr;
    if (part == nullptr || part->window)
        return;
    part->window = header.window;
    if (part->begin != part->end)
        start_reading(*part);
}

void end_stripes(Request& request, Status status) noexcept {
    request.transfer.striped = false;
    const std::unique_ptr<Stripes> stripes(request.transfer.stripes);
    for (Part& part : stripes->all()) {
        if (part.reading)
            part.rail->remote_access()->cancel(part);
        else if (request.transfer.sending && part.window)
            close_window(*part.rail, *part.window, status);
    }
}

bool do_without(Request& request, uct::Channel& rail) noexcept {
    Part* part = request.transfer.stripes->find(rail);
    if (part == nullptr || !request.transfer.sending)
        return part == nullptr;
    if (part->window)
        rail.remote_access()->withdraw(*part->window);
    *part = {};
    return true;
}

} // namespace weft::ucp::rendezvous
