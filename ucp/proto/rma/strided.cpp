#include "ucp/proto/rma/strided.hpp"

#include "ucp/core/composite.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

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

    const Description what{.type = Description::type_for(direction),
                           .remote_type = layout->is_contiguous() ? nullptr : type};
    return endpoint.worker().requests.post(
        buffer, put ? Cursor::Use::pack : Cursor::Use::unpack, reporting, [&](Request& request) {
            const Status status = check_length(request.data, layout->size());
            return status != UCS_OK ? status
                                    : begin(endpoint, request, what, target,
                                            {layout->before(), layout->reach()}, reporting);
        });
}

bool is_worth_splitting(const Peer& peer, const Cursor& data, const Description& what,
                        const RemoteKey& key) noexcept {
    return what.remote_type->layout.block() >= uct::Region::least_direct_piece &&
           !data.is_packed() && !data.region().is_scattered() &&
           !peer.lane.plan().attributes.bulk.empty() && key.memory.mapped == nullptr &&
           (key.memory.state != nullptr || !key.parts.empty());
}

void split(Endpoint& endpoint, Request& request, const Description& what,
           const Target& target) noexcept {
    Cursor& data = request.data;
    auto& whole = request.start<Composite>();
    const auto post_block = [&](std::uint64_t address, std::size_t left) {
        while (left != 0 && !whole.has_failed()) {
            iovec piece{};
            std::size_t size = left;
            data.next(left).list({&piece, 1}, size);
            whole.follow(copy(endpoint, what.direction(), {piece.iov_base, size},
                              {target.key, address}, {.callback = whole.add_part()}));
            data.skip(size);
            address += size;
            left -= size;
        }
    };
    what.remote_type->layout.for_each_rows(reinterpret_cast<void*>(target.address), 0,
                                           data.length(), [&](const ucs::Rows& rows) {
                                               for (std::size_t i = 0; i < rows.count; ++i)
                                                   post_block(ucs::address_of(rows[i]), rows.width);
                                           });
    whole.end_part(UCS_OK);
}

} // namespace weft::ucp::rma
