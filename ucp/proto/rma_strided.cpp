#include "ucp/proto/rma_strided.hpp"

#include "ucp/datatype/strided.hpp"
#include "ucp/proto/eager.hpp"
#include "ucp/proto/joint.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// The type's layout, repeated to the request's length.
Layout remote_layout(const OneSided& operation, const Cursor& data) noexcept {
    const Layout& one = operation.remote_type->layout;
    return one.repeated(data.length() / one.size()).value_or(one);
}

Status check_length(const Cursor& data, std::size_t remote) noexcept {
    if (data.length() == remote)
        return UCS_OK;
    WEFT_LOG(error,
             "a strided put or get has {} bytes here and {} at the target; make the counts agree",
             data.length(), remote);
    return UCS_ERR_INVALID_PARAM;
}

} // namespace

ucs_status_ptr_t copy_strided(Endpoint& endpoint, uct::Direction direction, const Buffer& buffer,
                              const Buffer& remote, const Target& target,
                              const Reporting& reporting) noexcept {
    const bool put = direction == uct::Direction::write;
    StridedType* type = StridedType::from(remote.datatype);
    std::optional<Layout> layout;
    if (type != nullptr)
        layout = type->place(target.address, remote.count, put);
    else if (remote.datatype_class() != UCP_DATATYPE_CONTIG)
        WEFT_LOG(error, "datatype {:#x} can't describe a target; use a strided or contiguous one",
                 remote.datatype);
    else if (const auto one = Layout::make(remote.datatype >> UCP_DATATYPE_SHIFT, {});
             !one || !(layout = one->repeated(remote.count)))
        WEFT_LOG(error, "a target of {} elements is larger than memory", remote.count);
    if (!layout)
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);

    const OneSided operation{.remote_type = layout->is_contiguous() ? nullptr : type,
                             .direction = direction};
    return endpoint.worker().requests.post(
        buffer, put ? Cursor::Use::pack : Cursor::Use::unpack, reporting, [&](Request& request) {
            const Status status = check_length(request.data, layout->size());
            return status != UCS_OK ? status
                                    : begin(endpoint, request, operation, target,
                                            {layout->before(), layout->reach()}, reporting);
        });
}

bool is_worth_splitting(const Peer& peer, const Cursor& data, const OneSided& operation,
                        const RemoteKey& key) noexcept {
    return operation.remote_type->layout.block() >= uct::Region::least_direct_piece &&
           !data.is_packed() && !rendezvous::is_scattered(data.region()) &&
           !peer.plan().lane.bulk.empty() && key.memory.mapped == nullptr &&
           (key.memory.state != nullptr || !key.parts.empty());
}

void split(Endpoint& endpoint, Request& whole, const OneSided& operation,
           const Target& target) noexcept {
    Cursor& data = whole.data;
    joint::open(whole, UCS_OK);
    const auto post_block = [&](std::uint64_t address, std::size_t left) {
        while (left != 0 && !joint::has_failed(whole)) {
            iovec piece{};
            std::size_t size = left;
            data.next(left).list({&piece, 1}, size);
            joint::follow(whole, copy(endpoint, operation.direction, {piece.iov_base, size},
                                      {target.key, address}, {.callback = joint::add_part(whole)}));
            data.skip(size);
            address += size;
            left -= size;
        }
    };
    operation.remote_type->layout.for_each_rows(
        reinterpret_cast<void*>(target.address), 0, data.length(), [&](const ucs::Rows& rows) {
            for (std::size_t i = 0; i < rows.count; ++i)
                post_block(ucs::address_of(rows[i]), rows.width);
        });
    joint::end_part(whole, UCS_OK);
}

Reach reach_of(const Request& request) noexcept {
    if (request.transfer.rma.remote_type == nullptr)
        return {0, request.data.length()};
    const Layout layout = remote_layout(request.transfer.rma, request.data);
    return {layout.before(), layout.reach()};
}

Status copy_mapped_layout(Request& request, std::byte* there) noexcept {
    const OneSided& operation = request.transfer.rma;
    const Layout& layout = operation.remote_type->layout;
    const bool put = operation.direction == uct::Direction::write;
    Cursor& data = request.data;
    if (data.is_plain_with_room(data.length())) {
        const std::span here(static_cast<std::byte*>(data.region().base), data.length());
        put ? layout.unpack(there, 0, here) : layout.pack(there, 0, here);
        return UCS_OK;
    }
    std::array<std::byte, 8 * ucs::KiB> between;
    Status status = UCS_OK;
    while (data.remaining() != 0 && status == UCS_OK) {
        const std::size_t offset = data.offset();
        const std::span part(between.data(), std::min(between.size(), data.remaining()));
        if (!put) {
            layout.pack(there, offset, part);
            status = data.unpack(part);
        } else if (const std::size_t size = data.pack(part.data(), part.size()); size != 0) {
            layout.unpack(there, offset, part.first(size));
        } else {
            status = data.explain_failure();
        }
    }
    return status;
}

bool put_strided_fragment(Request& request) noexcept {
    const OneSided& put = request.transfer.rma;
    const Cursor& data = request.data;
    const Layout layout = remote_layout(put, data);
    const ucs::Bytes encoded = layout.encoded();
    const Plan& plan = *request.transfer.plan;
    const std::size_t room = std::min({data.remaining(), plan.lane.max_payload - encoded.size(),
                                       plan.fragment_for(data.length(), data.least_fragment())});
    const wire::PutStrided header{put.region, put.address, data.offset(), encoded.size()};
    bool stuck = false;
    if (!eager::send_packed(request, header, encoded, room, stuck))
        return false;
    after_put_fragment(request, stuck);
    return true;
}

bool ask_for_strided(Request& request) noexcept {
    const Transfer& transfer = request.transfer;
    Peer& peer = *request.peer;
    const Layout layout = remote_layout(transfer.rma, request.data);
    const ucs::Bytes encoded = layout.encoded();
    if (!peer.try_send_copy(
            wire::GetStrided{transfer.rma.region, transfer.rma.address, transfer.id}, encoded))
        return false;
    peer.wake();
    peer.traffic->add(1, 0);
    request.leave_queue();
    return true;
}

} // namespace weft::ucp::rma
