#pragma once

#include "ucp/datatype/generic.hpp"
#include "ucs/copy.hpp"
#include "ucs/error.hpp"
#include "uct/region.hpp"

namespace weft::ucp {

using ucs::Status;

/// A caller's buffer, as the caller describes it.
struct Buffer {
    void* base = nullptr;
    std::size_t count = 0;
    ucp_datatype_t datatype = ucp_dt_make_contig(1);
    ucs_memory_type_t memory = UCS_MEMORY_TYPE_HOST;

    unsigned datatype_class() const noexcept { return datatype & UCP_DATATYPE_CLASS_MASK; }

    /// Lists what the CPU can't address, because the number of `UCS_MEMORY_TYPE_UNKNOWN` has grown
    /// with the API, and older clients' numbers for it now name other types.
    bool on_host() const noexcept {
        return memory != UCS_MEMORY_TYPE_CUDA && memory != UCS_MEMORY_TYPE_ROCM &&
               memory != UCS_MEMORY_TYPE_ZE_DEVICE;
    }

    /// Gives the length if the buffer is valid and is plain bytes in host memory.
    bool is_plain(std::size_t& length) const noexcept {
        return datatype_class() == UCP_DATATYPE_CONTIG && on_host() &&
               !__builtin_mul_overflow(count, datatype >> UCP_DATATYPE_SHIFT, &length) &&
               (base != nullptr || length == 0);
    }
};

/// A position in a buffer of any datatype, seen as a run of packed bytes. It can stop and resume
/// at any byte, so the two sides of a transfer need not have the same datatype.
class Cursor {
public:
    enum class Use : bool { pack, unpack };

    /// On an error, one message has been logged and the cursor is empty.
    [[gnu::always_inline]] Status open(const Buffer& buffer, Use use) noexcept {
        std::size_t length = 0;
        if (!buffer.is_plain(length)) [[unlikely]]
            return open_other({buffer.base, buffer.count, buffer.datatype, buffer.memory}, use);
        open_plain(buffer.base, length);
        return UCS_OK;
    }

    void open_plain(void* base, std::size_t length) noexcept {
        region_.base = base;
        region_.length = length;
    }

    /// Whether `size` bytes can be unpacked by copying them to the start of the region.
    bool is_plain_with_room(std::size_t size) const noexcept {
        return contiguous() && size <= region_.length;
    }

    /// Tells a generic datatype that its state is no longer needed. Later calls do nothing.
    void close() noexcept {
        if (generic_ != nullptr) [[unlikely]]
            close_generic(true);
    }

    /// The same, without calling the client.
    void disown() noexcept {
        if (generic_ != nullptr)
            close_generic(false);
    }

    /// The packed size of a buffer. A contiguous one need not exist.
    static Status measure(const Buffer& buffer, std::size_t& size) noexcept;

    std::size_t length() const noexcept { return region_.length; }
    std::size_t offset() const noexcept { return offset_; }
    std::size_t remaining() const noexcept { return region_.length - offset_; }
    ucs_memory_type_t memory() const noexcept { return memory_; }
    bool is_generic() const noexcept { return generic_ != nullptr; }

    /// Where the bytes are, so that a transport can copy them itself. Not for a generic datatype.
    const uct::Region& region() const noexcept { return region_; }

    /// Keeps only the first `length` bytes, which is at most all of them.
    void shorten(std::size_t length) noexcept { region_.length = length; }

    /// Not for a generic datatype, which is always packed in order.
    void seek(std::size_t offset) noexcept { offset_ = offset; }

    /// Where up to `size` next bytes are, for a transport to read or write them itself, after which
    /// the caller skips them. Empty for a generic datatype.
    uct::Slice next(std::size_t size) noexcept { return at(offset_, size); }
    void skip(std::size_t size) noexcept { offset_ += size; }

    /// The same at any offset up to the length.
    uct::Slice at(std::size_t offset, std::size_t size) noexcept {
        return {region_, offset, is_generic() ? 0 : std::min(size, length() - offset), &walker_};
    }

    /// Packs the next `size` bytes, at most `remaining`, and returns how many it did pack: a
    /// generic datatype may stop short.
    std::size_t pack(std::byte* target, std::size_t size) noexcept {
        if (!contiguous())
            return pack_other(target, size);
        ucs::copy(target, static_cast<const std::byte*>(region_.base) + offset_, size);
        offset_ += size;
        return size;
    }

    /// Unpacks the next bytes, at most `remaining`.
    Status unpack(ucs::Bytes source) noexcept {
        if (!contiguous()) [[unlikely]]
            return unpack_other(source);
        ucs::copy(static_cast<std::byte*>(region_.base) + offset_, source.data(), source.size());
        offset_ += source.size();
        return UCS_OK;
    }

private:
    bool contiguous() const noexcept { return generic_ == nullptr && region_.pieces == 0; }

    Status open_other(const Buffer& buffer, Use use) noexcept;
    Status open_iov(const Buffer& buffer) noexcept;
    void close_generic(bool tell_client) noexcept;
    std::size_t pack_other(std::byte* target, std::size_t size) noexcept;
    Status unpack_other(ucs::Bytes source) noexcept;

    uct::Region region_; ///< for a generic datatype, `base` is the client's state
    std::size_t offset_ = 0;
    GenericType* generic_ = nullptr;
    uct::RegionWalker walker_;
    ucs_memory_type_t memory_ = UCS_MEMORY_TYPE_HOST;
};

} // namespace weft::ucp
