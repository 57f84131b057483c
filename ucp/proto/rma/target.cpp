#include "ucp/proto/rma/target.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/datatype/staging.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucp/proto/rma/rma.hpp"
#include "ucp/proto/rma/stripes.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// What an access names.
struct Found {
    std::byte* address = nullptr; ///< null if it may not be touched
    uct::Location location;

    explicit operator bool() const noexcept { return address != nullptr; }
    std::byte* on_host() const noexcept {
        return location.accelerator == nullptr ? address : nullptr;
    }
};

Found find(const Peer& peer, RegionId region, std::uint64_t address, Reach reach,
           std::uint32_t access) noexcept {
    const std::optional<Extent> extent = peer.worker().context().memory().regions().find(region);
    if (!extent || !extent->allows(address - reach.before, reach.length, access))
        return {};
    auto* memory = reinterpret_cast<std::byte*>(address);
    if (!extent->is_on_accelerator())
        return {memory};
    const uct::Location location =
        uct::find_memory_driver()->locate(memory).value_or(uct::Location{});
    return location.accelerator != nullptr ? Found{memory, location} : Found{};
}

/// Nothing if it is none, and the peer is then condemned.
std::optional<Layout> decode_layout(Peer& peer, ucs::Bytes payload, std::uint64_t size) noexcept {
    const std::optional<Layout> layout =
        size <= payload.size() ? Layout::decode(payload.first(size)) : std::nullopt;
    if (layout && layout->size() != 0)
        return layout;
    peer.condemn(UCS_ERR_IO_ERROR, "it sent a strided layout that makes no sense");
    return std::nullopt;
}

/// Takes a piece off the front of a payload. Nothing if it has none, and the peer is then
/// condemned.
std::optional<wire::Piece> take_piece(Peer& peer, ucs::Bytes& payload) noexcept {
    const std::size_t size = std::min(payload.size(), sizeof(wire::Piece));
    const std::optional<wire::Piece> piece = ucs::read_as<wire::Piece>(payload.first(size));
    payload = payload.subspan(size);
    if (piece && piece->length != 0)
        return piece;
    peer.condemn(UCS_ERR_IO_ERROR, "it sent a list of pieces that makes no sense");
    return std::nullopt;
}

/// The region of a listed access, which is in host memory. Otherwise an extent that allows nothing.
Extent find_on_host(const Peer& peer, RegionId region) noexcept {
    const std::optional<Extent> extent = peer.worker().context().memory().regions().find(region);
    return extent && !extent->is_on_accelerator() ? *extent : Extent{};
}

/// The origin hears through its request if it has one that waits, or else at its next flush.
void refuse(Peer& peer, ucs::SlotId receive) noexcept {
    if (receive != ucs::SlotId::none)
        peer.send_control(wire::Refused{receive});
    else
        state_of(peer).refusal = UCS_ERR_INVALID_ADDR;
}

/// The data that a get has asked for.
class GetReply final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::access_reply;

    /// `start` is where these bytes lie in all that the get asks for.
    GetReply(RegionId region, ucs::SlotId receive, bool any_order, std::uint64_t start = 0) noexcept
        : region_(region), receive_(receive), start_(start), any_order_(any_order) {}

    bool advance() noexcept override {
        // The owner may unmap the memory between two fragments.
        const Fragment fragment = peer().worker().context().memory().regions().find(region_)
                                      ? send_next()
                                      : Fragment::empty;
        if (fragment == Fragment::no_room)
            return false;
        if (fragment == Fragment::empty)
            refuse(peer(), receive_);
        if (fragment == Fragment::empty || data().remaining() == 0)
            finish(UCS_OK);
        return true;
    }

private:
    Fragment send_next() const noexcept {
        const wire::Got header{receive_, start_ + data().offset()};
        const Rails::Stripe stripe = any_order_ ? next_stripe(request()) : Rails::Stripe{};
        if (stripe.rail == nullptr)
            return send_fragment(request(), header);
        return send_stripe(stripe, header, data()) != 0 ? Fragment::sent : Fragment::no_room;
    }

    RegionId region_;
    ucs::SlotId receive_;
    std::uint64_t start_;
    bool any_order_;
};

void confirm(Peer& peer, std::uint64_t count) noexcept {
    peer.send_control(wire::Confirmed{count, std::exchange(state_of(peer).refusal, UCS_OK)});
}

/// A confirmation that waits behind the data of earlier gets, and for the stripes of earlier puts.
class Confirmation final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::access_reply;

    explicit Confirmation(const wire::Confirm& asked) noexcept : asked_(asked) {}

    bool advance() noexcept override {
        if (state_of(peer()).striped_in < asked_.striped)
            return false;
        confirm(peer(), asked_.count);
        finish(UCS_OK);
        return true;
    }

private:
    wire::Confirm asked_;
};

/// Queues a request of our own that answers a peer in good order.
template <class Reply, class... Args>
Request& queue_reply(Peer& peer, Args... args) {
    Request* request = peer.worker().internal_requests.create_internal({});
    if (request == nullptr)
        throw std::bad_alloc();
    assert(peer.status() == UCS_OK);
    peer.attach(*request);
    request->stake = Stake::best_effort;
    request->start<Reply>(args...);
    peer.queues.push_reply(*request);
    return *request;
}

void reply_with(Peer& peer, const Found& source, ucp_datatype_t datatype, std::size_t count,
                RegionId region, ucs::SlotId receive, bool any_order) {
    if (!source)
        return refuse(peer, receive);
    Request& reply = queue_reply<GetReply>(peer, region, receive, any_order);
    if (reply.data.open({source.address, count, datatype, source.location.type},
                        Cursor::Use::pack) != UCS_OK) {
        refuse(peer, receive);
        peer.finish(reply, UCS_OK);
    }
}

} // namespace

void on_put(Peer& peer, const wire::Put& header, ucs::Bytes payload) noexcept {
    const Found target =
        find(peer, header.region, header.address, {0, payload.size()}, remote_write);
    if (target.on_host() != nullptr)
        ucs::copy(target.address, payload.data(), payload.size());
    else if (!target ||
             Staging::write(*target.location.accelerator, target.address, payload) != UCS_OK)
        refuse(peer, ucs::SlotId::none);
}

void on_put_strided(Peer& peer, const wire::PutStrided& header, ucs::Bytes payload) noexcept {
    const std::optional<Layout> layout = decode_layout(peer, payload, header.layout_size);
    if (!layout)
        return;
    const ucs::Bytes bytes = payload.subspan(header.layout_size);
    if (header.offset > layout->size() || bytes.size() > layout->size() - header.offset)
        return peer.condemn(UCS_ERR_IO_ERROR, "it sent data outside a strided put");
    const Found target = find(peer, header.region, header.address,
                              {layout->before(), layout->reach()}, remote_write);
    if (!target)
        return refuse(peer, ucs::SlotId::none);
    if (target.location.accelerator == nullptr)
        return layout->unpack(target.address, header.offset, bytes);
    Staging staging(*target.location.accelerator, {target.address, 0, layout->size()}, layout);
    staging.unpack(nullptr, header.offset, bytes);
    if (staging.finish(nullptr) != UCS_OK)
        refuse(peer, ucs::SlotId::none);
}

void on_put_list(Peer& peer, const wire::PutList& header, ucs::Bytes payload) noexcept {
    const Extent extent = find_on_host(peer, header.region);
    while (!payload.empty()) {
        const std::optional<wire::Piece> piece = take_piece(peer, payload);
        if (!piece)
            return;
        if (piece->length > payload.size())
            return peer.condemn(UCS_ERR_IO_ERROR, "it sent a piece without all of its bytes");
        if (!extent.allows(piece->address, piece->length, remote_write))
            return refuse(peer, ucs::SlotId::none);
        ucs::copy(reinterpret_cast<void*>(piece->address), payload.data(), piece->length);
        payload = payload.subspan(piece->length);
    }
}

uct::Slice place_for(Peer& peer, const wire::Put& header, std::size_t size) noexcept {
    std::byte* target =
        find(peer, header.region, header.address, {0, size}, remote_write).on_host();
    return target != nullptr ? uct::Slice{{target, 0, size}, 0, size} : uct::Slice{};
}

void on_put_stripe(Peer& peer, const wire::PutStripe& header, ucs::Bytes payload) noexcept {
    on_put(peer, {header.region, header.address}, payload);
    on_placed(peer, header, payload.size());
}

uct::Slice place_for(Peer& peer, const wire::PutStripe& header, std::size_t size) noexcept {
    return place_for(peer, wire::Put{header.region, header.address}, size);
}

void on_placed(Peer& peer, const wire::PutStripe& /*header*/, std::size_t size) noexcept {
    state_of(peer).striped_in += size;
}

void on_atomic(Peer& peer, const wire::Atomic& header) noexcept {
    const bool fetches = header.receive != ucs::SlotId::none;
    Memory& memory = peer.worker().context().memory();
    const std::optional<Extent> extent = memory.regions().find(header.region);
    std::optional<std::uint64_t> before;
    if (extent && header.op.fits(header.address) &&
        extent->allows(header.address, header.op.size, access_for_atomic(fetches)))
        before = extent->is_on_accelerator() ? Memory::apply_staged(header.op, header.address)
                 : extent->needs_device_for(header.op.size)
                     ? memory.apply_by_device(header.region, header.op, header.address)
                     : header.op.apply(reinterpret_cast<void*>(header.address));
    if (!before)
        refuse(peer, header.receive);
    else if (fetches)
        peer.send_control(wire::Fetched{header.receive, *before});
}

void on_share(Peer& peer, const wire::Share& header) noexcept {
    const bool put = header.is_put != 0;
    std::byte* memory = find(peer, header.region, header.address, {0, header.length},
                             put ? remote_write : remote_read)
                            .on_host();
    if (memory == nullptr || !peer.lane.plan().assist || peer.is_guarded() ||
        !peer.lane.paths.has_one_channel())
        return;
    if (uct::RemoteAccess* access = peer.lane.channel().remote_access())
        access->assistance()->assist_transfer(put ? uct::Direction::read : uct::Direction::write,
                                              {memory, 0, header.length}, header.buffer);
}

void on_get(Peer& peer, const wire::Get& header) {
    const Found source = find(peer, header.region, header.address, {0, header.length}, remote_read);
    if (source.on_host() != nullptr &&
        header.length <= peer.lane.plan().attributes.least_fragment && peer.clear_to_send() &&
        peer.lane.try_send_copy(wire::Got{header.receive, 0}, {source.address, header.length})) {
        peer.lane.traffic().add(0, header.length);
        return;
    }
    reply_with(peer, source, ucp_dt_make_contig(1), header.length, header.region, header.receive,
               header.any_order != 0);
}

void on_get_strided(Peer& peer, const wire::GetStrided& header, ucs::Bytes payload) {
    const std::optional<Layout> layout = decode_layout(peer, payload, payload.size());
    if (!layout)
        return;
    const auto release = [](Packer* packer) { packer->release(); };
    const std::unique_ptr<Packer, decltype(release)> type(new StridedType(*layout), release);
    reply_with(
        peer,
        find(peer, header.region, header.address, {layout->before(), layout->reach()}, remote_read),
        type->handle(UCP_DATATYPE_STRIDED), 1, header.region, header.receive, false);
}

void on_get_list(Peer& peer, const wire::GetList& header, ucs::Bytes payload) {
    const Extent extent = find_on_host(peer, header.region);
    auto list = std::make_unique_for_overwrite<iovec[]>(payload.size() / sizeof(wire::Piece));
    std::size_t count = 0;
    std::size_t length = 0;
    do {
        const std::optional<wire::Piece> piece = take_piece(peer, payload);
        if (!piece)
            return;
        if (!extent.allows(piece->address, piece->length, remote_read) ||
            __builtin_add_overflow(length, piece->length, &length))
            return refuse(peer, header.receive);
        list[count++] = {reinterpret_cast<void*>(piece->address), piece->length};
    } while (!payload.empty());
    queue_reply<GetReply>(peer, header.region, header.receive, false, header.offset)
        .data.open_list(std::move(list), count, length);
}

void on_confirm(Peer& peer, const wire::Confirm& header) {
    if (peer.queues.has_replies() || state_of(peer).striped_in < header.striped)
        queue_reply<Confirmation>(peer, header);
    else
        confirm(peer, header.count);
}

} // namespace weft::ucp::rma
