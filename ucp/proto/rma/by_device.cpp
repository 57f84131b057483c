#include "ucp/proto/rma/by_device.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/device_stripes.hpp"
#include "ucp/proto/rma/fence.hpp"

namespace weft::ucp::rma {

namespace {

std::optional<Grant> grant_for(const Request& request, const Description& what,
                               const RemoteKey& key) noexcept {
    if ((what.is_atomic() && !key.extent.needs_device_for(what.atomic.size)) ||
        request.data.is_packed() || request.data.region().is_scattered())
        return std::nullopt;
    const std::optional<Grant> grant = open_on(request.peer->lane.channel(), key);
    return grant && what.is_atomic() && !grant->atomics ? std::nullopt : grant;
}

[[gnu::cold]] void explain_error(const Peer& peer, const char* what, Status status) noexcept {
    if (status == UCS_ERR_INVALID_ADDR)
        refuse_closed(what, peer);
    else
        WEFT_LOG(error, "a {} failed in the device, on its way to {}", what, peer.describe());
}

class ByDevice final : public Access, public Posted<ByDevice> {
public:
    ByDevice(const Description& what, const RemoteKey* key) noexcept : Access(what), key_(*key) {
        key_.retain();
    }

    void on_completion(Status status) noexcept {
        if (status != UCS_OK) {
            explain_device_error(peer(), what().name(), status);
            return finish(status);
        }
        if (what().is_atomic()) {
            if (takes_guesses() && std::exchange(guess_, found_) != found_)
                return;
            status = data().unpack(ucs::bytes_of(found_).first(data().length()));
        }
        count();
        finish(status);
    }

private:
    /// Such an atomic stays first in the queue until a guess is right, so that those of one origin
    /// never compete.
    bool takes_guesses() const noexcept {
        return what().is_atomic() && what().atomic.needs_guess();
    }

    bool advance() noexcept override {
        uct::Channel& lane = peer().lane.channel();
        if (is_posted() || uct::is_connecting(lane) || peer().lane.paths.is_held())
            return false;
        if (const auto& work = state_of(peer()).on_device;
            work && work->channel != &lane && !settle_device(peer()))
            return false;
        const std::optional<Grant> grant = grant_for(request(), what(), key_);
        if (const RemoteKey& key = key_; grant && stripe_over_devices(request(), what(), key)) {
            key.release();
            return true;
        }
        const Status status = grant ? post(*lane.remote_access(), *grant) : UCS_ERR_UNSUPPORTED;
        if (status == uct::busy)
            return false;
        if (status == UCS_ERR_INVALID_ADDR) {
            on_completion(status);
        } else if (status != uct::done && status != uct::posted) {
            key_.release();
            request().start<ByMessages>(what(), order());
        } else {
            trace(lane.attributes().bulk);
            // A fence waits for the queue's position, or else for the completion.
            if (const uct::TransmitQueue* queue = lane.capabilities().transmit_queue)
                note_work(lane, queue->position(), status == uct::done);
            else
                loosen(Order::unordered);
            if (!note_result(lane, status))
                on_completion(UCS_OK);
            else if (!takes_guesses())
                request().leave_queue();
        }
        return true;
    }

    void note_work(uct::Channel& lane, std::uint64_t position, bool is_short_put) const noexcept {
        PeerState& state = state_of(peer());
        std::optional<DeviceWork>& work = state.on_device;
        if (!work) {
            work = DeviceWork{&lane, position, std::nullopt};
            if (state.kept_puts)
                state.kept_puts->drop_all();
            else if (state.repeats_short_puts && Journal::of(lane) != nullptr)
                state.kept_puts.reset(new (std::nothrow) ShortPuts);
        }
        work->position = position;
        if (!is_short_put)
            return;
        work->short_puts = position;
        if (state.kept_puts)
            state.kept_puts->keep(*lane.capabilities().transmit_queue, position,
                                  {what().region, what().address}, data().at(0, data().length()));
    }

    Status post(uct::RemoteAccess& device, Grant grant) noexcept {
        WEFT_PROFILE(protocol, "start RDMA", data().length());
        const Status status = what().is_atomic()
                                  ? device.apply(what().atomic.for_device(guess_), what().address,
                                                 grant, found_, *this)
                                  : device.transfer(what().direction(), data().region(),
                                                    what().address, grant, *this);
        if (status == uct::busy)
            profiled.discard();
        return status;
    }

    void release(Status status) noexcept override {
        cancel_posted();
        key_.release();
        Access::release(status);
    }

    bool survives_loss_of(uct::Channel& channel) noexcept override {
        if (!is_posted_on(channel))
            return true;
        if (peer().ending())
            return false;
        cancel_posted();
        if (what().is_atomic()) {
            // Going on without it would let a fence pass, and not every client checks its status.
            request().leave_queue();
            peer().condemn(UCS_ERR_CONNECTION_RESET,
                           "a link failed during an atomic, which may have been applied and can't "
                           "be repeated; with WEFT_ATOMIC_MODE=cpu, atomics go as messages");
        } else {
            loosen(Order::off_lane);
            // Not in the queue of messages, where a fence that waits for this may be ahead.
            peer().queues.push_data(request());
        }
        return true;
    }

    void count() const noexcept {
        Lane& lane = peer().lane;
        if (!what().is_atomic())
            return lane.paths.count_bulk(lane.channel(), data().length());
        Traffic*& traffic = state_of(peer()).device_atomic_traffic;
        try {
            if (traffic == nullptr)
                traffic = &peer()
                               .worker()
                               .traffic[ucs::format("atomics/{}", lane.plan().attributes.device)];
            traffic->add(1, what().atomic.size);
        } catch (const std::bad_alloc&) {
            // Only the count is lost.
        }
    }

    const RemoteKey& key_;    ///< referenced
    std::uint64_t found_ = 0; ///< by the device, in the word of an atomic
    std::uint64_t guess_ = 0; ///< of that word, if the device has to do it by compare-and-swap
};

} // namespace

std::optional<Grant> open_on(uct::Channel& channel, const RemoteKey& key) noexcept {
    if (channel.attributes().copier != uct::Copier::device)
        return std::nullopt;
    for (const envelope::Part& part : key.parts)
        if (part.transport == channel.attributes().transport)
            if (const std::optional<Grant> grant = channel.remote_access()->open(part.bytes))
                return grant;
    return std::nullopt;
}

void explain_device_error(const Peer& peer, const char* what, Status status) noexcept {
    if (status == UCS_ERR_INVALID_ADDR || !peer.is_guarded())
        explain_error(peer, what, status);
}

bool start_on_device(Request& request, const Description& what, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    if (key.parts.empty() || !what.is_contiguous() || key.peer_id != peer.id())
        return false;
    // Until the lane has connected, another device may yet take its place.
    if (uct::is_connecting(peer.lane.channel()) &&
        peer.lane.plan().attributes.setup == uct::Setup::device_handshake)
        peer.lane.connect_now();
    else if (!grant_for(request, what, key))
        return false;
    request.start<ByDevice>(what, &key);
    resolve_fence(request);
    peer.queues.push_message(request);
    return true;
}

bool settle_device(Peer& peer) noexcept {
    PeerState& state = state_of(peer);
    if (!state.on_device)
        return true;
    if (uct::Channel* channel = state.on_device->channel) {
        if (channel->capabilities().transmit_queue->has_sent(state.on_device->position))
            state.on_device.reset();
        if (const Status status = channel->remote_access()->take_late_error(); status != UCS_OK) {
            explain_error(peer, "put", status);
            state.unreported = status;
        }
    } else if (!peer.ending()) {
        // Operations that had a completion are being done again.
        if (state.on_device->short_puts)
            peer.condemn(UCS_ERR_CONNECTION_RESET,
                         "a link failed before short puts on it were acknowledged, and they can't "
                         "safely be repeated; check that link");
        else
            state.on_device.reset();
    }
    return !state.on_device;
}

void note_device_lost(Peer& peer, const uct::Channel& channel) noexcept {
    std::optional<DeviceWork>& work = state_of(peer).on_device;
    if (!work || work->channel != &channel || settle_device(peer))
        return;
    if (work->short_puts && channel.capabilities().transmit_queue->has_sent(*work->short_puts))
        work->short_puts.reset();
    if (ShortPuts* kept = state_of(peer).kept_puts.get(); kept != nullptr && work->short_puts) {
        kept->drop_done(*channel.capabilities().transmit_queue);
        if (MessageLog puts; kept->move_to(puts) && peer.lane.find_failover()->send_again(puts)) {
            state_of(peer).count_sent();
            work->short_puts.reset();
        }
    }
    work->channel = nullptr;
}

} // namespace weft::ucp::rma
