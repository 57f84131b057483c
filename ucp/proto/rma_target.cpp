#include "ucp/proto/rma_target.hpp"

#include "ucp/proto/eager.hpp"
#include "ucp/proto/rma.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// The memory that an access names, or null if it may not be touched.
std::byte* find(const Peer& peer, RegionId region, std::uint64_t address, std::uint64_t length,
                std::uint32_t access) noexcept {
    const std::optional<Extent> extent = peer.worker().context().memory().regions().find(region);
    return extent && extent->allows(address, length, access) ? reinterpret_cast<std::byte*>(address)
                                                             : nullptr;
}

/// The origin hears through its request if it has one that waits, or else at its next flush.
void refuse(Peer& peer, ucs::SlotId receive) noexcept {
    if (receive != ucs::SlotId::none)
        peer.send_control(wire::Revoke{receive, UCS_ERR_INVALID_ADDR});
    else
        peer.one_sided.refusal = UCS_ERR_INVALID_ADDR;
}

/// Queues a request of our own that answers the peer, with `advance` as its steps.
Request& queue_reply(Peer& peer, bool (*advance)(Request&) noexcept) {
    Request* request = peer.worker().requests.create_internal({});
    if (request == nullptr)
        throw std::bad_alloc();
    peer.attach(*request);
    request->transfer.forgiving = true;
    request->transfer.advance = advance;
    peer.queue_reply(*request);
    return *request;
}

bool send_data(Request& request) noexcept {
    const Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    // The owner may unmap the memory between two fragments.
    if (find(peer, transfer.rma.region, transfer.rma.address, request.data.length(), remote_read) ==
        nullptr) {
        refuse(peer, transfer.remote_id);
        peer.finish(request, UCS_OK);
        return true;
    }
    bool stuck = false;
    if (!eager::send_fragment(request, wire::Data{transfer.remote_id, request.data.offset()},
                              stuck))
        return false;
    if (request.data.remaining() == 0)
        peer.finish(request, UCS_OK);
    return true;
}

wire::Confirmed confirmation(Peer& peer, std::uint64_t count) noexcept {
    return {count, std::exchange(peer.one_sided.refusal, UCS_OK)};
}

bool send_confirmation(Request& request) noexcept {
    Peer& peer = *request.peer;
    peer.send_control(confirmation(peer, request.serial));
    peer.finish(request, UCS_OK);
    return true;
}

} // namespace

void on_put(Peer& peer, const wire::Put& header, ucs::Bytes payload) noexcept {
    if (std::byte* target = find(peer, header.region, header.address, payload.size(), remote_write))
        ucs::copy(target, payload.data(), payload.size());
    else
        refuse(peer, ucs::SlotId::none);
}

uct::Slice place_for(Peer& peer, const wire::Put& header, std::size_t size) noexcept {
    std::byte* target = find(peer, header.region, header.address, size, remote_write);
    return target != nullptr ? uct::Slice{{target, 0, size}, 0, size} : uct::Slice{};
}

void on_atomic(Peer& peer, const wire::Atomic& header) noexcept {
    const bool fetches = header.receive != ucs::SlotId::none;
    Memory& memory = peer.worker().context().memory();
    const std::optional<Extent> extent = memory.regions().find(header.region);
    std::optional<std::uint64_t> before;
    if (extent && header.op.fits(header.address) &&
        extent->allows(header.address, header.op.size, access_for_atomic(fetches)))
        before = extent->needs_device_for(header.op.size)
                     ? memory.apply_by_device(header.region, header.op, header.address)
                     : header.op.apply(reinterpret_cast<void*>(header.address));
    if (!before)
        refuse(peer, header.receive);
    else if (fetches)
        peer.send_control(wire::Fetched{header.receive, *before});
}

void on_share(Peer& peer, const wire::Share& header) noexcept {
    const bool put = header.is_put != 0;
    std::byte* memory =
        find(peer, header.region, header.address, header.length, put ? remote_write : remote_read);
    if (memory == nullptr || !peer.plan().assist || peer.guarded || !peer.paths.has_one_lane())
        return;
    if (uct::BulkCopy* bulk = peer.channel().bulk())
        bulk->assist_copy(put ? uct::Direction::read : uct::Direction::write,
                          {memory, 0, header.length}, header.window);
}

void on_get(Peer& peer, const wire::Get& header) {
    std::byte* source = find(peer, header.region, header.address, header.length, remote_read);
    if (source == nullptr) {
        refuse(peer, header.receive);
        return;
    }
    Request& reply = queue_reply(peer, send_data);
    reply.data.open({source, header.length}, Cursor::Use::pack);
    reply.transfer.remote_id = header.receive;
    reply.transfer.rma = {.region = header.region, .address = header.address};
}

void on_confirm(Peer& peer, const wire::Confirm& header) {
    // It must not overtake the data of earlier gets.
    if (peer.has_queued_replies())
        queue_reply(peer, send_confirmation).serial = header.count;
    else
        peer.send_control(confirmation(peer, header.count));
}

} // namespace weft::ucp::rma
