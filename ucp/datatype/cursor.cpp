#include "ucp/datatype/cursor.hpp"

#include "ucs/log.hpp"

#include <utility>

namespace weft::ucp {

static_assert(sizeof(ucp_dt_iov_t) == sizeof(iovec) &&
                  offsetof(ucp_dt_iov_t, length) == offsetof(iovec, iov_len),
              "the client's IOV list is used in place");

Status Cursor::open_other(const Buffer& buffer, Use use) noexcept {
    if (!buffer.on_host()) {
        WEFT_LOG(error, "memory type {} is not supported; pass a buffer in host memory",
                 static_cast<int>(buffer.memory));
        return UCS_ERR_UNSUPPORTED;
    }
    switch (buffer.datatype_class()) {
    case UCP_DATATYPE_CONTIG:
        WEFT_LOG(error, "a buffer of {} elements of {} bytes {}", buffer.count,
                 buffer.datatype >> UCP_DATATYPE_SHIFT,
                 buffer.base == nullptr ? "is a null pointer" : "is larger than memory");
        return UCS_ERR_INVALID_PARAM;
    case UCP_DATATYPE_IOV: return open_iov(buffer);
    case UCP_DATATYPE_GENERIC:
        generic_ = &GenericType::from(buffer.datatype);
        generic_->retain();
        region_.base =
            use == Use::pack
                ? generic_->ops.start_pack(generic_->context, buffer.base, buffer.count)
                : generic_->ops.start_unpack(generic_->context, buffer.base, buffer.count);
        region_.length = generic_->ops.packed_size(region_.base);
        return UCS_OK;
    default:
        WEFT_LOG(error, "datatype {:#x} is not supported; use a contiguous, IOV or generic one",
                 buffer.datatype);
        return UCS_ERR_UNSUPPORTED;
    }
}

Status Cursor::open_iov(const Buffer& buffer) noexcept {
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
    region_ = list.size() == 1 ? uct::Region{list[0].iov_base, 0, length}
                               : uct::Region{buffer.base, list.size(), length};
    return UCS_OK;
}

void Cursor::close_generic(bool tell_client) noexcept {
    GenericType* type = std::exchange(generic_, nullptr);
    if (tell_client)
        type->ops.finish(region_.base);
    type->release();
}

Status Cursor::measure(const Buffer& buffer, std::size_t& size) noexcept {
    Buffer present = buffer;
    if (buffer.datatype_class() == UCP_DATATYPE_CONTIG)
        present.base = &size;
    Cursor cursor;
    const Status status = cursor.open(present, Use::pack);
    size = cursor.length();
    cursor.close();
    return status;
}

std::size_t Cursor::pack_other(std::byte* target, std::size_t size) noexcept {
    if (generic_ != nullptr) {
        const std::size_t packed =
            size == 0 ? 0 : std::min(size, generic_->ops.pack(region_.base, offset_, target, size));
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
    if (generic_ != nullptr) {
        const std::size_t offset = std::exchange(offset_, offset_ + source.size());
        const Status status = source.empty() ? UCS_OK
                                             : generic_->ops.unpack(region_.base, offset,
                                                                    source.data(), source.size());
        return UCS_STATUS_IS_ERR(status) ? status : UCS_OK;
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
