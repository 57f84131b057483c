#include "ucp/proto/rma_device.hpp"

#include "ucp/proto/flush.hpp"
#include "ucp/proto/rma.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp::rma {

namespace {

using Grant = uct::RemoteAccess::Grant;

std::optional<Grant> grant_for(const Request& request, const RemoteKey& key) noexcept {
    const uct::RemoteAccess* device = request.peer->channel().remote_access();
    const bool is_atomic = request.transfer.rma.is_atomic;
    if (device == nullptr ||
        (is_atomic && !key.extent.needs_device_for(request.transfer.rma.atomic.size)) ||
        request.data.is_packed() || rendezvous::is_scattered(request.data.region()))
        return std::nullopt;
    for (const envelope::Part& part : key.parts)
        if (part.transport == request.peer->plan().lane.transport)
            if (const std::optional<Grant> grant = device->open(part.bytes))
                return !is_atomic || grant->atomics ? grant : std::nullopt;
    return std::nullopt;
}

void count(Peer& peer, const Request& request) noexcept {
    if (!request.transfer.rma.is_atomic)
        return peer.rendezvous.bulk_traffic->add(1, request.data.length());
    Traffic*& traffic = peer.one_sided.device_atomics;
    try {
        if (traffic == nullptr)
            traffic = &peer.worker().traffic[ucs::format("atomics/{}", peer.plan().lane.device)];
        traffic->add(1, request.transfer.rma.atomic.size);
    } catch (const std::bad_alloc&) {
        // Only the count is lost.
    }
}

void on_device_end(uct::Completion& completion, Status status) noexcept {
    auto& request = static_cast<Request&>(completion);
    Peer& peer = *request.peer;
    OneSided& operation = request.transfer.rma;
    request.transfer.posted = false;
    if (status != UCS_OK) {
        // The loss of the peer has a message of its own.
        if (status == UCS_ERR_INVALID_ADDR || !peer.guarded)
            explain_device_error(peer, name_of(operation), status);
        return peer.finish(request, status);
    }
    if (operation.is_atomic) {
        if (operation.atomic.needs_guess() &&
            std::exchange(operation.guess, operation.found) != operation.found)
            return;
        status = request.data.unpack(ucs::bytes_of(operation.found).first(request.data.length()));
    }
    count(peer, request);
    peer.finish(request, status);
}

/// An atomic that takes guesses stays first in the queue until one is right, so that those of one
/// origin never compete.
bool advance_on_device(Request& request) noexcept {
    Peer& peer = *request.peer;
    Transfer& transfer = request.transfer;
    OneSided& operation = transfer.rma;
    if (transfer.posted || uct::is_connecting(peer.channel()))
        return false;
    const std::optional<Grant> grant = grant_for(request, *operation.key);
    if (!grant)
        return start_by_messages(request);

    uct::RemoteAccess& device = *peer.channel().remote_access();
    request.notify = on_device_end;
    WEFT_PROFILE(protocol, "start RDMA", request.data.length());
    const Status status = operation.is_atomic
                              ? device.apply(operation.atomic.for_device(operation.guess),
                                             operation.address, *grant, operation.found, request)
                              : device.transfer(operation.direction, request.data.region(),
                                                operation.address, *grant, request);
    if (status == uct::busy)
        profiled.discard();
    if (status == UCS_ERR_INVALID_ADDR)
        return on_device_end(request, status), true;
    if (status != uct::done && status != uct::posted)
        return status != uct::busy && start_by_messages(request);
    trace(request, peer.plan().lane.bulk);
    peer.one_sided.on_device = peer.channel().capabilities().transmit_queue->position();
    transfer.posted = status == uct::posted;
    if (status == uct::done)
        on_device_end(request, UCS_OK);
    else if (!operation.is_atomic || !operation.atomic.needs_guess())
        request.leave_queue();
    return true;
}

} // namespace

bool start_on_device(Request& request, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    const bool undecided = uct::is_connecting(peer.channel()) &&
                           peer.plan().lane.setup == uct::Setup::device_handshake;
    if (key.peer_id != peer.id() || (!undecided && !grant_for(request, key)))
        return false;
    if (undecided)
        peer.connect_now();
    flush::resolve_fence(peer);
    Transfer& transfer = request.transfer;
    transfer.rma.key = &key;
    key.retain();
    transfer.holds_key = true;
    transfer.advance = advance_on_device;
    peer.queue_message(request);
    return true;
}

void explain_device_error(const Peer& peer, const char* what, Status status) noexcept {
    if (status == UCS_ERR_INVALID_ADDR)
        refuse_closed(what, peer);
    else
        WEFT_LOG(error, "a {} failed in the device, on its way to {}", what, peer.describe());
}

} // namespace weft::ucp::rma
