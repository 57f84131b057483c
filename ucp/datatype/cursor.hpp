#pragma once

#include "ucp/datatype/buffer.hpp"
#include "ucp/datatype/packer.hpp"
#include "ucp/datatype/reentry.hpp"
#include "ucs/copy.hpp"
#include "uct/region.hpp"

#include <memory>

namespace weft::ucp {

class GenericType;
class Layout;

/// A position in a buffer of any datatype, seen as a run of packed bytes. It can stop and resume
/// at any byte, so the two sides of a transfer need not have the same datatype.
///
/// The bytes are either a region, which a transport may copy itself, or **packed**: a generic
/// datatype, small strided blocks, or an accelerator's memory. Those move only in order.
class Cursor {
public:
    enum class Use : bool { pack, unpack };

    Cursor() noexcept {}

    /// On an error, one message has been logged and the cursor is empty. `reentry` is that of the
    /// worker whose operation this is.
    [[gnu::always_inline]] Status open(const Buffer& buffer, Use use,
                                       Reentry* reentry = nullptr) noexcept {
        std::size_t length = 0;
        if (!buffer.is_contiguous(length) || !buffer.is_surely_on_host()) [[unlikely]]
            return open_other({buffer.base, buffer.count, buffer.datatype, buffer.memory}, use,
                              reentry);
        open_plain(buffer.base, length);
        return UCS_OK;
    }

    void open_plain(void* base, std::size_t length) noexcept {
        region_.base = base;
        region_.length = length;
    }

    /// Takes over a list whose first `count` entries are `length` bytes of host memory.
    void open_list(std::unique_ptr<iovec[]> list, std::size_t count, std::size_t length) noexcept {
        region_ = {list.release(), count, length};
        std::construct_at(&walker_);
        owns_something_ = true;
    }

    /// Whether `size` bytes can be unpacked by copying them to the start of the region.
    bool is_plain_with_room(std::size_t size) const noexcept {
        return contiguous() && size <= region_.length;
    }

    /// Gives the operation's `status`, unless the last of what was unpacked then fails to reach the
    /// buffer. Later calls do nothing.
    Status close(Status status) noexcept {
        if (owns_something_) [[unlikely]]
            if (const Status closed = close_owned(true); status == UCS_OK)
                return closed;
        return status;
    }

    /// The same, without calling the client.
    void disown() noexcept {
        if (packer_ != nullptr)
            close_owned(false);
    }

    /// The packed size of a buffer. A contiguous or strided one need not exist.
    static Status measure(const Buffer& buffer, std::size_t& size) noexcept;

    std::size_t length() const noexcept { return region_.length; }
    std::size_t offset() const noexcept { return offset_; }
    std::size_t remaining() const noexcept { return region_.length - offset_; }
    ucs_memory_type_t memory() const noexcept { return memory_; }
    bool is_packed() const noexcept { return packer_ != nullptr; }
    bool calls_client() const noexcept { return calls_client_; }
    bool contiguous() const noexcept { return packer_ == nullptr && region_.pieces == 0; }
    std::size_t least_fragment() const noexcept {
        return is_packed() ? packer_->least_fragment() : 0;
    }

    /// Where the bytes are, so that a transport can copy them itself. Not if packed.
    const uct::Region& region() const noexcept { return region_; }

    /// Keeps only the first `length` bytes, which is at most all of them.
    void shorten(std::size_t length) noexcept { region_.length = length; }

    /// Only to where it is, if packed.
    void seek(std::size_t offset) noexcept { offset_ = offset; }

    /// Where up to `size` next bytes are, for a transport to read or write them itself, after which
    /// the caller skips them. Empty if packed.
    uct::Slice next(std::size_t size) noexcept { return at(offset_, size); }
    void skip(std::size_t size) noexcept { offset_ += size; }

    /// Only if contiguous, and for at most `remaining`.
    ucs::Bytes next_bytes(std::size_t size) const noexcept {
        return {static_cast<const std::byte*>(region_.base) + offset_, size};
    }

    /// As `next`, at any offset up to the length.
    uct::Slice at(std::size_t offset, std::size_t size) noexcept {
        return {region_, offset, is_packed() ? 0 : std::min(size, length() - offset),
                region_.pieces != 0 ? &walker_ : nullptr};
    }

    /// Packs the next `size` bytes, at most `remaining`, and returns how many it did pack: a
    /// generic datatype may stop short. If that is none, the operation ends with `explain_failure`.
    std::size_t pack(std::byte* target, std::size_t size) noexcept {
        if (!contiguous())
            return pack_other(target, size);
        ucs::copy(target, static_cast<const std::byte*>(region_.base) + offset_, size);
        offset_ += size;
        return size;
    }

    /// The same without moving on, for a caller that skips the bytes once it has sent them.
    std::size_t pack_ahead(std::span<std::byte> target) noexcept {
        const std::size_t size = pack(target.data(), target.size());
        offset_ -= size;
        return size;
    }

    Status explain_failure() const noexcept { return packer_->explain_failure(offset_, length()); }

    /// Unpacks the next bytes, at most `remaining`.
    Status unpack(ucs::Bytes source) noexcept {
        if (!contiguous()) [[unlikely]]
            return unpack_other(source);
        ucs::copy(static_cast<std::byte*>(region_.base) + offset_, source.data(), source.size());
        offset_ += source.size();
        return UCS_OK;
    }

private:
    Status open_other(const Buffer& buffer, Use use, Reentry* reentry) noexcept;
    void open_generic(GenericType& type, const Buffer& buffer, Use use, Reentry* reentry) noexcept;
    Status open_described(const Buffer& buffer, Use use) noexcept;
    bool list_blocks(const Layout& layout, uct::Region& region) noexcept;
    void adopt(Packer& packer) noexcept {
        packer_ = &packer;
        owns_something_ = true;
    }
    DatatypeCall call_packer() const noexcept {
        return DatatypeCall(calls_client_ ? reentry_ : nullptr);
    }
    Status close_owned(bool finish) noexcept;
    std::size_t pack_other(std::byte* target, std::size_t size) noexcept;
    Status unpack_other(ucs::Bytes source) noexcept;

    uct::Region region_; ///< if packed, `base` is the packer's state
    std::size_t offset_ = 0;
    Packer* packer_ = nullptr;
    union {
        uct::RegionWalker walker_; ///< made by `open_described`; a plain buffer never uses it
        Reentry* reentry_;         ///< with `calls_client_`
    };
    ucs_memory_type_t memory_ = UCS_MEMORY_TYPE_HOST;
    bool owns_something_ = false; ///< a reference to the packer, or else the region's list
    bool calls_client_ = false;   ///< the packer is a generic datatype
};

} // namespace weft::ucp
