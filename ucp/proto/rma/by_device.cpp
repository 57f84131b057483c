#include "ucp/proto/rma/by_device.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/fence.hpp"

namespace weft::ucp::rma {

namespace {

using Grant = uct::RemoteAccess::Grant;

std::optional<Grant> grant_for(const Request& request, const Description& what,
                               const RemoteKey& key) noexcept {
    uct::Channel& lane = request.peer->lane.channel();
    if (lane.attributes().copier != uct::Copier::device ||
        (what.is_atomic() && !key.extent.needs_device_for(what.atomic.size)) ||
        request.data.is_packed() || request.data.region().is_scattered())
        return std::nullopt;
    for (const envelope::Part& part : key.parts)
        if (part.transport == lane.attributes().transport)
            if (const std::optional<Grant> grant = lane.remote_access()->open(part.bytes))
                return !what.is_atomic() || grant->atomics ? grant : std::nullopt;
    return std::nullopt;
}

[[gnu::cold]] void explain_error(const Peer& peer, const char* what, Status status) noexcept {
    if (status == UCS_ERR_INVALID_ADDR)
        refuse_closed(what, peer);
    else
        WEFT_LOG(error, "a {} failed in the device, on its way to {}", what, peer.describe());
}

class ByDevice final : public Access, public Posted<ByDevice> {
public:
    ByDevice(const Description& what, const RemoteKey* key) noexcept
        : Access(what, false), key_(*key) {
        key_.retain();
    }

    void on_completion(Status status) noexcept {
        if (status != UCS_OK) {
            // The loss of the peer has a message of its own.
            if (status == UCS_ERR_INVALID_ADDR || !peer().is_guarded())
                explain_error(peer(), what().name(), status);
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
        if (is_posted() || uct::is_connecting(lane))
            return false;
        const std::optional<Grant> grant = grant_for(request(), what(), key_);
        const Status status = grant ? post(*lane.remote_access(), *grant) : UCS_ERR_UNSUPPORTED;
        if (status == uct::busy)
            return false;
        if (status == UCS_ERR_INVALID_ADDR) {
            on_completion(status);
        } else if (status != uct::done && status != uct::posted) {
            key_.release();
            request().start<ByMessages>(what());
        } else {
            trace(lane.attributes().bulk);
            // A fence waits for the queue's position, or else for the completion.
            if (const uct::TransmitQueue* queue = lane.capabilities().transmit_queue)
                state_of(peer()).on_device = queue->position();
            else
                mark_unordered();
            if (!note_result(lane, status))
                on_completion(UCS_OK);
            else if (!takes_guesses())
                request().leave_queue();
        }
        return true;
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
        return !is_posted_on(channel);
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

bool start_on_device(Request& request, const Description& what, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    if (key.parts.empty() || what.remote_type != nullptr || key.peer_id != peer.id())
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
    uct::Channel& lane = peer.lane.channel();
    uct::RemoteAccess* device = state.on_device ? lane.remote_access() : nullptr;
    if (device == nullptr)
        return !state.on_device;
    if (lane.capabilities().transmit_queue->has_sent(*state.on_device))
        state.on_device.reset();
    if (const Status status = device->take_late_error(); status != UCS_OK) {
        explain_error(peer, "put", status);
        state.unreported = status;
    }
    return !state.on_device;
}

} // namespace weft::ucp::rma
