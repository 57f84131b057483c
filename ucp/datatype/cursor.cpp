#include "ucp/datatype/cursor.hpp"

#include "ucp/datatype/generic.hpp"
#include "ucp/datatype/staging.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/profile.hpp"

#include <utility>

namespace weft::ucp {

static_assert(sizeof(ucp_dt_iov_t) == sizeof(iovec) &&
                  offsetof(ucp_dt_iov_t, length) == offsetof(iovec, iov_len),
              "the client's IOV list is used in place");

namespace {

// A shorter message is cheaper to pack than to list.
constexpr std::size_t least_listed_length = 16 * ucs::KiB;

Status describe_iov(const Buffer& buffer, uct::Region& region) noexcept {
    if (buffer.base == nullptr && buffer.count != 0) {
        WEFT_LOG(error, "an IOV list of {} entries is a null pointer", buffer.count);
        return UCS_ERR_INVALID_PARAM;
    }
    const std::span list(static_cast<const iovec*>(buffer.base), buffer.count);
    std::size_t length = 0;
    for (const iovec& piece : list) {
        const bool null = piece.iov_base == nullptr && piece.iov_len != 0;
        if (null || __builtin_add_overflow(length, piece.iov_len, &length)) {
            WEFT_LOG(error, "IOV entry {}, of {} bytes, {}", &piece - list.data(), piece.iov_len,
                     null ? "is a null pointer" : "makes the list larger than memory");
            return UCS_ERR_INVALID_PARAM;
        }
    }
    region = list.size() == 1 ? uct::Region{list[0].iov_base, 0, length}
                              : uct::Region{buffer.base, list.size(), length};
    return UCS_OK;
}

/// Checks a buffer that is not generic. It gets a layout if it is strided and has gaps.
Status describe(const Buffer& buffer, Cursor::Use use, uct::Region& region,
                std::optional<Layout>& layout) noexcept {
    if (buffer.datatype_class() == UCP_DATATYPE_IOV)
        return describe_iov(buffer, region);
    region.base = buffer.base;
    if (const StridedType* type = StridedType::from(buffer.datatype)) {
        layout =
            type->place(ucs::address_of(buffer.base), buffer.count, use == Cursor::Use::unpack);
        if (!layout)
            return UCS_ERR_INVALID_PARAM;
        region.length = layout->size();
        if (layout->is_contiguous())
            layout.reset();
        return UCS_OK;
    }
    if (buffer.is_contiguous(region.length))
        return UCS_OK;
    if (buffer.datatype_class() == UCP_DATATYPE_CONTIG) {
        WEFT_LOG(error, "a buffer of {} elements of {} bytes {}", buffer.count,
                 buffer.datatype >> UCP_DATATYPE_SHIFT,
                 buffer.base == nullptr ? "is a null pointer" : "is larger than memory");
        return UCS_ERR_INVALID_PARAM;
    }
    if (buffer.datatype_class() == UCP_DATATYPE_SGL) {
        WEFT_LOG(error, "UCP_DATATYPE_SGL is only for ucp_put_nbx and ucp_get_nbx with a list for "
                        "the target too (UCP_OP_ATTR_FIELD_REMOTE); otherwise use an IOV");
        return UCS_ERR_UNSUPPORTED;
    }
    WEFT_LOG(error,
             "datatype {:#x} is not supported; use a contiguous, IOV or generic one, or one from "
             "weft_dt_create_strided",
             buffer.datatype);
    return UCS_ERR_UNSUPPORTED;
}

/// A list is on an accelerator if any of its pieces is.
std::optional<uct::Location> locate(const Buffer& buffer, const uct::Region& region) noexcept {
    if (region.pieces == 0 || buffer.is_surely_on_host())
        return buffer.locate(region.base);
    for (const iovec& piece : std::span(static_cast<const iovec*>(region.base), region.pieces))
        if (const std::optional<uct::Location> location = buffer.locate(piece.iov_base);
            !location || (location->accelerator != nullptr && piece.iov_len != 0))
            return location;
    return uct::Location{};
}

} // namespace

Status Cursor::open_other(const Buffer& buffer, Use use, Reentry* reentry) noexcept {
    Status status = UCS_OK;
    if (Packer* type = Packer::from(buffer.datatype);
        type != nullptr && buffer.datatype_class() == UCP_DATATYPE_GENERIC)
        open_generic(static_cast<GenericType&>(*type), buffer, use, reentry);
    else
        status = open_described(buffer, use);
    ucs::profile::Span::set_bytes_of_call(length());
    return status;
}

void Cursor::open_generic(GenericType& type, const Buffer& buffer, Use use,
                          Reentry* reentry) noexcept {
    type.retain();
    adopt(type);
    calls_client_ = true;
    reentry_ = reentry;
    const DatatypeCall call = call_packer();
    region_.base = use == Use::pack
                       ? type.ops.start_pack(type.context, buffer.base, buffer.count)
                       : type.ops.start_unpack(type.context, buffer.base, buffer.count);
    region_.length = type.ops.packed_size(region_.base);
}

Status Cursor::open_described(const Buffer& buffer, Use use) noexcept {
    uct::Region region;
    std::optional<Layout> layout;
    if (const Status status = describe(buffer, use, region, layout); status != UCS_OK)
        return status;
    const std::optional<uct::Location> location = locate(buffer, region);
    if (!location) {
        WEFT_LOG(error, "{}", buffer.why_unserved());
        return UCS_ERR_UNSUPPORTED;
    }

    if (location->accelerator != nullptr) {
        auto* staging = new (std::nothrow) Staging(*location->accelerator, region, layout);
        if (staging == nullptr) {
            WEFT_LOG(error, "out of memory for a transfer of device memory");
            return UCS_ERR_NO_MEMORY;
        }
        adopt(*staging);
        memory_ = location->type;
    } else if (layout && !list_blocks(*layout, region)) {
        Packer& type = *Packer::from(buffer.datatype);
        type.retain();
        adopt(type);
    }
    region_ = region;
    std::construct_at(&walker_);
    return UCS_OK;
}

/// Makes the region a gather list, if its blocks are worth that.
bool Cursor::list_blocks(const Layout& layout, uct::Region& region) noexcept {
    // The list of a buffer that repeats itself could outgrow it.
    if (layout.block() < uct::Region::least_direct_piece || layout.size() < least_listed_length ||
        layout.size() > layout.reach())
        return false;
    const std::size_t count = layout.size() / layout.block();
    iovec* const list = new (std::nothrow) iovec[count];
    if (list == nullptr)
        return false;
    iovec* next = list;
    layout.for_each_rows(region.base, 0, layout.size(), [&](const ucs::Rows& rows) {
        for (std::size_t i = 0; i < rows.count; ++i)
            *next++ = {rows[i], rows.width};
    });
    region = {list, count, layout.size()};
    owns_something_ = true;
    return true;
}

Status Cursor::close_owned(bool finish) noexcept {
    owns_something_ = false;
    Packer* packer = std::exchange(packer_, nullptr);
    if (packer == nullptr) {
        delete[] static_cast<iovec*>(region_.base);
        return UCS_OK;
    }
    const DatatypeCall call = call_packer();
    const Status status = finish ? packer->finish(region_.base) : UCS_OK;
    packer->release();
    return status;
}

Status Cursor::measure(const Buffer& buffer, std::size_t& size) noexcept {
    Buffer present = buffer;
    if (buffer.datatype_class() == UCP_DATATYPE_CONTIG) {
        present.base = &size;
    } else if (const StridedType* type = StridedType::from(buffer.datatype)) {
        // From the middle of the address space, every layout fits.
        const std::optional<Layout> layout = type->place(PTRDIFF_MAX, buffer.count, false);
        size = layout ? layout->size() : 0;
        return layout ? UCS_OK : UCS_ERR_INVALID_PARAM;
    }
    present.memory = UCS_MEMORY_TYPE_HOST;
    Cursor cursor;
    const Status status = cursor.open(present, Use::pack);
    size = cursor.length();
    return cursor.close(status);
}

std::size_t Cursor::pack_other(std::byte* target, std::size_t size) noexcept {
    if (size == 0)
        return 0;
    WEFT_PROFILE(pack, "pack", size);
    if (packer_ != nullptr) {
        const DatatypeCall call = call_packer();
        const std::size_t packed = packer_->pack(region_.base, offset_, {target, size});
        profiled.set_bytes(packed);
        offset_ += packed;
        return packed;
    }
    for (std::size_t done = 0; done < size;) {
        const std::span<std::byte> run = walker_.run_at(region_, offset_);
        const std::size_t part = std::min(run.size(), size - done);
        ucs::copy(target + done, run.data(), part);
        done += part;
        offset_ += part;
    }
    return size;
}

Status Cursor::unpack_other(ucs::Bytes source) noexcept {
    if (source.empty())
        return UCS_OK;
    WEFT_PROFILE(pack, "unpack", source.size());
    if (packer_ != nullptr) {
        const DatatypeCall call = call_packer();
        return packer_->unpack(region_.base, std::exchange(offset_, offset_ + source.size()),
                               source);
    }
    while (!source.empty()) {
        const std::span<std::byte> run = walker_.run_at(region_, offset_);
        const std::size_t part = std::min(run.size(), source.size());
        ucs::copy(run.data(), source.data(), part);
        source = source.subspan(part);
        offset_ += part;
    }
    return UCS_OK;
}

} // namespace weft::ucp
