#include "ucp/proto/rma.hpp"

#include "ucp/datatype/strided.hpp"
#include "ucp/proto/eager.hpp"
#include "ucp/proto/flush.hpp"
#include "ucp/proto/rma_device.hpp"
#include "ucp/proto/rma_order.hpp"
#include "ucp/proto/rma_strided.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

using uct::Direction;

// A shorter copy is done inside the call. A longer one takes turns with other work, and is worth
// sharing with the target.
constexpr std::size_t longest_inline_copy = 64 * ucs::KiB;

// The path by messages.

bool put_fragment(Request& request) noexcept {
    const OneSided& put = request.transfer.rma;
    bool stuck = false;
    if (!eager::send_fragment(request, wire::Put{put.region, put.address + request.data.offset()},
                              stuck))
        return false;
    after_put_fragment(request, stuck);
    return true;
}

template <class Header>
bool send_question(Request& request, const Header& header) noexcept {
    Peer& peer = *request.peer;
    if (!peer.try_send(header))
        return false;
    peer.traffic->add(1, 0);
    request.leave_queue();
    if (header.receive == ucs::SlotId::none) {
        ++peer.one_sided.sent;
        peer.finish(request, UCS_OK);
    }
    return true;
}

bool ask(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    const OneSided& operation = transfer.rma;
    if (request.data.length() != 0 && transfer.id == ucs::SlotId::none &&
        !request.peer->name(request))
        return false;
    if (operation.is_atomic)
        return send_question(request, wire::Atomic{operation.region, operation.address, transfer.id,
                                                   operation.atomic});
    if (operation.remote_type != nullptr)
        return ask_for_strided(request);
    return send_question(request, wire::Get{operation.region, operation.address, transfer.id,
                                            request.data.length()});
}

void use_messages(Request& request) noexcept {
    const OneSided& operation = request.transfer.rma;
    trace(request, "messages");
    request.transfer.advance = !operation.is_put()                ? ask
                               : operation.remote_type != nullptr ? put_strided_fragment
                                                                  : put_fragment;
}

/// From here on, a later fence or flush must wait for the request itself.
void set_out(Request& request) noexcept {
    request.transfer.under_way = true;
    ++request.peer->one_sided.under_way;
}

// The path by bulk copy.

void on_copy_end(uct::Completion& completion, Status status) noexcept {
    auto& request = static_cast<Request&>(completion);
    Peer& peer = *request.peer;
    request.transfer.posted = false;
    if (status == UCS_OK) {
        peer.rendezvous.bulk_traffic->add(1, request.data.length());
        peer.finish(request, UCS_OK);
        return;
    }
    // Not in the queue of messages, where a fence that is waiting for this may be ahead.
    use_messages(request);
    peer.queue_data(request);
}

void start_copy(Request& request) noexcept {
    Transfer& transfer = request.transfer;
    const OneSided& operation = transfer.rma;
    Peer& peer = *request.peer;
    uct::RemoteAccess& bulk = *peer.channel().remote_access();
    const uct::Region& local = request.data.region();
    trace(request, peer.plan().lane.bulk);
    request.leave_queue();
    set_out(request);
    if (local.length <= longest_inline_copy) {
        on_copy_end(request,
                    bulk.transfer(operation.direction, local, operation.address, {}, request));
        return;
    }

    const bool share =
        transfer.plan->assist && !rendezvous::is_scattered(local) && !peer.worker().crowded();
    const std::optional<uct::RemoteBuffer> window = share ? bulk.expose(local) : std::nullopt;
    transfer.exposed = window.has_value();
    transfer.window = window.value_or(uct::RemoteBuffer{});
    request.notify = on_copy_end;
    if (const Status status =
            window ? bulk.assistance()->lead_transfer(operation.direction, local, operation.address,
                                                      *window, request)
                   : bulk.transfer(operation.direction, local, operation.address, {}, request);
        status != uct::posted) {
        on_copy_end(request, status);
        return;
    }
    transfer.posted = true;
    // Only an offer of work, so it is not worth queueing.
    if (window)
        peer.try_send(wire::Share{operation.region, operation.address, local.length,
                                  operation.direction == Direction::write ? 1U : 0U, *window});
}

// The path through mapped memory.

Status access_mapped(Request& request, const RemoteKey& key) noexcept {
    const OneSided& operation = request.transfer.rma;
    std::byte* there = key.local_address(operation.address);
    Cursor& data = request.data;
    trace(request, "mapped memory");
    request.peer->traffic->add(1, operation.is_atomic ? operation.atomic.size : data.length());
    if (operation.is_atomic) {
        const std::optional<std::uint64_t> before =
            key.extent.needs_device_for(operation.atomic.size)
                ? request.peer->worker().context().memory().apply_by_device(
                      key.region, operation.atomic, operation.address)
                : operation.atomic.apply(there);
        return before ? data.unpack(ucs::bytes_of(*before).first(data.length())) : UCS_ERR_IO_ERROR;
    }
    if (operation.remote_type != nullptr)
        return copy_mapped_layout(request, there);
    if (operation.direction == Direction::read)
        return data.unpack({there, data.length()});
    while (data.remaining() != 0)
        if (data.pack(there + data.offset(), data.remaining()) == 0)
            return data.explain_failure();
    return UCS_OK;
}

// Choosing.

/// Only a region's own context can have its device do an atomic inside the call.
bool is_mapped(const Peer& peer, const RemoteKey& key, const OneSided& operation) noexcept {
    return key.peer_id == peer.id() && key.memory.mapped != nullptr &&
           (!operation.is_atomic || !key.extent.needs_device_for(operation.atomic.size) ||
            peer.id() == peer.worker().id());
}

bool can_copy(Request& request) noexcept {
    const uct::RemoteAccess* bulk =
        request.transfer.plan->bulk ? request.peer->channel().remote_access() : nullptr;
    return bulk != nullptr && bulk->usable() && !request.data.is_packed() &&
           request.transfer.rma.remote_type == nullptr;
}

void start_direct(Request& request, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    if (!key.memory.is_open())
        peer.finish(request, refuse_closed(name_of(request.transfer.rma), peer));
    else if (key.memory.mapped != nullptr)
        peer.finish(request, access_mapped(request, key));
    else
        start_copy(request);
}

/// Runs when the fence that held a direct access back has passed.
bool resume_direct(Request& request) noexcept {
    if (request.peer->ending())
        return false;
    request.transfer.hinders = false;
    --request.peer->one_sided.hindrances;
    start_direct(request, *request.transfer.rma.key);
    return true;
}

void start(Request& request, const RemoteKey& key) noexcept {
    Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    if (!key.parts.empty() && transfer.rma.remote_type == nullptr && start_on_device(request, key))
        return;
    const bool direct = is_mapped(peer, key, transfer.rma) ||
                        (key.peer_id == peer.id() && key.memory.state != nullptr &&
                         !transfer.rma.is_atomic && can_copy(request));
    if (direct && !peer.one_sided.unhindered())
        flush::resolve_fence(peer);
    if (direct && peer.one_sided.unhindered()) {
        start_direct(request, key);
        return;
    }
    transfer.advance = direct ? resume_direct : start_by_messages;
    if (direct) {
        transfer.rma.key = &key;
        key.retain();
        transfer.holds_key = transfer.hinders = true;
        ++peer.one_sided.hindrances;
    }
    peer.queue_message(request);
}

Status check(const char* what, const Peer& peer, const Target& target, std::size_t length,
             std::uint32_t access) noexcept {
    if (target.key == nullptr) {
        WEFT_LOG(error, "a {} has a null key; unpack one with ucp_ep_rkey_unpack", what);
        return UCS_ERR_INVALID_PARAM;
    }
    const Extent& extent = target.key->extent;
    if (!extent.covers(target.address, length)) {
        WEFT_LOG(error,
                 "a {} of {} bytes at {:#x} is outside its key, which covers {} bytes at {:#x}",
                 what, length, target.address, extent.length, extent.address);
        return UCS_ERR_OUT_OF_RANGE;
    }
    if (!extent.allows(target.address, length, access)) {
        WEFT_LOG(error,
                 "a {} is not allowed by its key; map the memory with UCP_MEM_MAP_PROT_REMOTE_{}",
                 what, (access & ~extent.access & remote_write) != 0 ? "WRITE" : "READ");
        return UCS_ERR_REJECTED;
    }
    const uct::RemoteMemory& memory = target.key->memory;
    return memory.state != nullptr && !memory.is_open() ? refuse_closed(what, peer) : UCS_OK;
}

ucs_status_ptr_t post(Endpoint& endpoint, const OneSided& operation, const Buffer& buffer,
                      const Target& target, const Reporting& reporting) noexcept {
    const auto use = operation.is_put() ? Cursor::Use::pack : Cursor::Use::unpack;
    return endpoint.worker().requests.post(buffer, use, reporting, [&](Request& request) {
        const Reach reach{0, operation.is_atomic ? operation.atomic.size : request.data.length()};
        return begin(endpoint, request, operation, target, reach, reporting);
    });
}

} // namespace

Status begin(Endpoint& endpoint, Request& request, OneSided operation, const Target& target,
             Reach reach, const Reporting& reporting) noexcept {
    Peer& peer = endpoint.peer();
    request.stake = Stake::transfer;
    if (reach.length == 0) {
        request.complete(UCS_OK);
        return UCS_OK;
    }
    const std::uint32_t access = operation.is_atomic ? access_for_atomic(request.data.length() != 0)
                                 : operation.is_put() ? remote_write
                                                      : remote_read;
    if (const Status status =
            check(name_of(operation), peer, {target.key, target.address - reach.before},
                  reach.length, access);
        status != UCS_OK)
        return status;
    if (peer.one_sided.gets != 0 && !operation.is_get())
        order_behind_gets(peer, target.address, reach);
    // Other paths might end inside the call too, but nothing promises it.
    if (reporting.immediate_only && peer.status() == UCS_OK &&
        !(is_mapped(peer, *target.key, operation) && peer.one_sided.unhindered()))
        return UCS_ERR_NO_RESOURCE;
    if (operation.remote_type != nullptr && endpoint.status() == UCS_OK &&
        is_worth_splitting(peer, request.data, operation, *target.key)) {
        split(endpoint, request, operation, target);
        return UCS_OK;
    }
    if (!endpoint.attach(request))
        return endpoint.status();
    if (operation.remote_type != nullptr)
        operation.remote_type->retain();
    operation.region = target.key->region;
    operation.address = target.address;
    request.transfer.one_sided = true;
    ++peer.one_sided.requests;
    peer.one_sided.gets += operation.is_get() ? 1 : 0;
    request.transfer.rma = operation;
    request.info.length = request.data.length();
    start(request, *target.key);
    return UCS_OK;
}

void after_put_fragment(Request& request, bool stuck) noexcept {
    Peer& peer = *request.peer;
    ++peer.one_sided.sent;
    peer.wake();
    if (stuck) {
        eager::fail_stuck(request);
    } else if (request.data.remaining() == 0) {
        peer.traffic->add(1, 0);
        peer.finish(request, UCS_OK);
    }
}

const char* name_of(const OneSided& operation) noexcept {
    return operation.is_atomic ? "atomic" : operation.direction == Direction::write ? "put" : "get";
}

void trace(const Request& request, std::string_view path) noexcept {
    const OneSided& operation = request.transfer.rma;
    WEFT_LOG(data, "{} of {} bytes at {:#x} in {}: {}", name_of(operation),
             operation.is_atomic ? operation.atomic.size : request.data.length(), operation.address,
             request.peer->describe(), path);
}

Status refuse_closed(const char* what, const Peer& peer) noexcept {
    WEFT_LOG(error, "a {} failed: {} has unmapped that memory; don't use its key any more", what,
             peer.describe());
    return UCS_ERR_INVALID_ADDR;
}

bool start_by_messages(Request& request) noexcept {
    use_messages(request);
    // A write is ordered by the channel alone.
    if (request.transfer.advance == ask && request.data.length() != 0)
        set_out(request);
    return true;
}

ucs_status_ptr_t copy(Endpoint& endpoint, Direction direction, const Buffer& buffer,
                      const Target& target, const Reporting& reporting) noexcept {
    return post(endpoint, {.direction = direction}, buffer, target, reporting);
}

ucs_status_ptr_t post_atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                             const Target& target, const Reporting& reporting) noexcept {
    return post(endpoint, {.atomic = op, .is_atomic = true},
                result.base != nullptr ? result : Buffer{}, target, reporting);
}

ucs_status_ptr_t atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                        const Target& target, const Reporting& reporting) noexcept {
    if (!op.fits(target.address)) {
        WEFT_LOG(error,
                 "atomic operation {} on {} bytes at {:#x} is not possible; use one of the "
                 "API's operations on an aligned word of 4 or 8 bytes",
                 op.opcode, op.size, target.address);
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    if (result.base != nullptr)
        return post_atomic(endpoint, op, result, target, reporting);

    RequestPool& requests = endpoint.worker().requests;
    ucs_status_ptr_t posted =
        post_atomic(endpoint, op, {}, target, {.immediate_only = reporting.immediate_only});
    if (UCS_PTR_IS_ERR(posted))
        return posted;
    let_go(posted);
    return requests.succeed(reporting);
}

void on_fetched(Peer& peer, const wire::Fetched& header) noexcept {
    Request* request = peer.find(header.receive, false);
    if (request == nullptr)
        return;
    if (request->data.remaining() > sizeof header.value)
        peer.condemn(UCS_ERR_IO_ERROR, "it answered an atomic that was never sent");
    else
        peer.finish(*request, request->data.unpack(
                                  ucs::bytes_of(header.value).first(request->data.remaining())));
}

} // namespace weft::ucp::rma
