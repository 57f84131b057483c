#include "ucp/proto/rendezvous/receive.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rendezvous/choice.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rendezvous {

namespace {

// A polling sender answers in about a microsecond. One that is silent for this long is doing
// something else.
constexpr ucs::Duration push_timeout = std::chrono::microseconds(50);

// A sender that has begun to push is seldom gone. It more likely takes page faults, or serves
// others.
constexpr ucs::Duration pause_timeout = std::chrono::microseconds(500);

// An interrupt can make a sender late once. With each further late push in a row, more of its
// offers are read without waiting, up to this many.
constexpr int most_presumed_away = 16;

class Receive final : public Reader {
public:
    static constexpr RequestKind kind = RequestKind::rendezvous_receive;

    explicit Receive(ucs::SlotId send) noexcept : Reader(send) {}

    void begin(const wire::Offer& offer) noexcept {
        if (offer.length > data().length())
            return finish(request().truncated());
        data().shorten(offer.length);
        const WorkerState& own = peer().worker().state<WorkerState>();
        offers_ended_ = own.offers_made - own.open_offers;
        owes_done_ = offer.length == 0 || (offer.flags & wire::Offer::is_exposed) != 0;
        if (offer.length == 0)
            return succeed();
        if (uct::Channel* channel = channel_to_read(peer(), data(), offer)) {
            set_source(*channel, offer);
            const std::optional<Sharing> sharing = choose_read(peer(), *channel, data(), offer);
            if (sharing && read(*sharing))
                return;
            // A device has refused. Single copy is kept for a sender that goes silent.
            if (channel->attributes().copier == uct::Copier::device)
                forget_source();
        }
        accept();
    }

    /// Whether the sender has been asked to push.
    bool takes_fragments() const noexcept {
        return stage_ == Stage::pushed || stage_ == Stage::pushed_in_stripes;
    }

    bool fits(const wire::Data& header, std::size_t size) const noexcept {
        if (stage_ == Stage::pushed)
            return header.offset == data().offset() && size <= data().remaining();
        return size <= missing_ && header.offset <= data().length() - size;
    }

    /// `size` more bytes are in the buffer.
    void count_fragment(std::size_t size) noexcept {
        PeerState& state = peer().state<PeerState>();
        ++state.fragments_received;
        if ((missing_ -= size) != 0)
            return;
        state.next_presumed_away = 0;
        succeed();
    }

    void watch(ucs::Time polled_at) noexcept {
        assert(stage_ == Stage::pushed && has_source());
        PeerState& state = peer().state<PeerState>();
        if (quiet_since_ == ucs::never || fragments_seen_ != state.fragments_received) {
            quiet_since_ = ucs::now();
            fragments_seen_ = state.fragments_received;
        } else if (polled_at - quiet_since_ >=
                       (data().offset() == 0 ? push_timeout : pause_timeout) &&
                   peer().status() == UCS_OK && read(Sharing::alone)) {
            state.presumed_away = state.next_presumed_away;
            state.next_presumed_away = std::min(state.presumed_away + 2, most_presumed_away);
        }
    }

private:
    /// choosing → reading or accepting. accepting → pushed or pushed_in_stripes. pushed → reading,
    /// if the sender goes silent. reading → accepting, if the read fails. pushed → ended. Any →
    /// abandoned.
    enum class Stage : std::uint8_t {
        choosing,
        reading,
        accepting,
        pushed,
        pushed_in_stripes,
        ended,
        abandoned
    };

    void enter(Stage stage) noexcept {
        std::uint32_t& pushed = peer().state<PeerState>().pushed_receives;
        pushed -= stage_ == Stage::pushed ? 1 : 0;
        pushed += stage == Stage::pushed ? 1 : 0;
        stage_ = stage;
    }

    bool read(Sharing sharing) noexcept {
        if (!start_reading(sharing))
            return false;
        enter(Stage::reading);
        request().leave_queue();
        return true;
    }

    void on_read_end(Status status) noexcept override {
        if (status == UCS_OK)
            return succeed();
        if (status == UCS_ERR_CANCELED)
            return finish(UCS_ERR_CONNECTION_RESET);
        forget_source();
        accept();
    }

    void accept() noexcept {
        enter(Stage::accepting);
        if (!advance())
            peer().queues.push_data(request());
    }

    /// Asks the sender to push what is missing. The new id makes earlier fragments stale.
    bool advance() noexcept override {
        assert(stage_ == Stage::accepting);
        if (!peer().renew_id(request()))
            return false;
        request().leave_queue();
        WEFT_LOG(data, "receiving {} bytes from {} as {} fragments", data().remaining(),
                 peer().describe(), peer().lane.plan().attributes.transport);
        const bool in_stripes = is_gathered(request()) && !has_source();
        enter(in_stripes ? Stage::pushed_in_stripes : Stage::pushed);
        missing_ = data().remaining();
        peer().send_control(
            wire::Accept{send(), request().attachment.id, data().offset(), in_stripes});
        // The sender may not know our address, if we are its client.
        if (in_stripes)
            peer().lane.paths.open_rails();
        if (has_source())
            peer().worker().state<WorkerState>().watched.push_new(request());
        return true;
    }

    void succeed() noexcept {
        WorkerState& own = peer().worker().state<WorkerState>();
        own.last_crossed = own.offers_made != offers_ended_;
        if (owes_done_)
            peer().send_control(wire::Done{send(), UCS_OK});
        finish(UCS_OK);
    }

    void abandon() noexcept override {
        if (stage_ == Stage::abandoned)
            return;
        enter(Stage::abandoned);
        peer().send_control(wire::Done{send(), UCS_OK});
    }

    void release(Status /*status*/) noexcept override {
        stop_reading();
        if (stage_ == Stage::pushed)
            enter(Stage::ended);
    }

    bool survives_loss_of(uct::Channel& channel) noexcept override {
        if (!uses(channel))
            return true;
        // One that has been abandoned may still have reads posted.
        if (stage_ == Stage::abandoned || (stage_ == Stage::reading && peer().ending()))
            return false;
        forget_source();
        if (stage_ == Stage::reading) {
            stop_reading();
            accept();
            return true;
        }
        if (stage_ == Stage::pushed)
            request().leave_queue();
        return true;
    }

    Stage stage_ = Stage::choosing;
    bool owes_done_ = false;         ///< The sender waits to be told of a success too.
    std::size_t missing_ = 0;        ///< bytes that the sender is still to push
    std::uint64_t offers_ended_ = 0; ///< this worker's own, when the receive began

    // While it is watched: since when no fragment has come from the peer, for any receive.
    ucs::Time quiet_since_ = ucs::never;
    std::uint64_t fragments_seen_ = 0;
};

/// Null if the fragments for that id are stale.
Receive* find_pushed(const Peer& peer, ucs::SlotId id) noexcept {
    auto* receive = peer.find<Receive>(id);
    return receive != nullptr && receive->takes_fragments() ? receive : nullptr;
}

} // namespace

void receive(Request& request, Peer& peer, const wire::Offer& offer) noexcept {
    request.info.length = offer.length;
    if (peer.attach(request))
        request.start<Receive>(offer.send).begin(offer);
}

void decline(Peer& peer, const wire::Offer& offer, Status status) noexcept {
    peer.send_control(wire::Done{offer.send, status});
}

void watch(WorkerState& state, ucs::Time polled_at) noexcept {
    Request& request = state.watched.front();
    state.watched.push_back(request);
    request.as<Receive>().watch(polled_at);
}

void on_data(Peer& peer, const wire::Data& header, ucs::Bytes payload) noexcept {
    Receive* receive = find_pushed(peer, header.receive);
    if (receive == nullptr)
        return;
    if (!receive->fits(header, payload.size()))
        return peer.condemn(UCS_ERR_IO_ERROR, "it sent data outside the message");
    receive->data().seek(header.offset);
    if (const Status status = receive->data().unpack(payload); status != UCS_OK)
        peer.finish(receive->request(), status);
    else
        receive->count_fragment(payload.size());
}

uct::Slice place_for(Peer& peer, const wire::Data& header, std::size_t size) noexcept {
    const Receive* receive = find_pushed(peer, header.receive);
    if (receive == nullptr || !receive->fits(header, size))
        return {};
    return receive->data().at(header.offset, size);
}

void on_placed(Peer& peer, const wire::Data& header, std::size_t size) noexcept {
    Receive& receive = *find_pushed(peer, header.receive);
    receive.data().seek(header.offset + size);
    receive.count_fragment(size);
}

void on_lent(Peer& peer, uct::Channel& rail, const wire::Lent& header) noexcept {
    if (auto* receive = peer.find<Receive>(header.receive))
        receive->on_lent(rail, header.buffer);
}

void on_revoke(Peer& peer, const wire::Revoke& header) noexcept {
    const Status status = wire::status_from(header.status);
    if (const Receive* receive = find_pushed(peer, header.receive))
        peer.finish(receive->request(), status != UCS_OK ? status : UCS_ERR_IO_ERROR);
}

} // namespace weft::ucp::rendezvous
