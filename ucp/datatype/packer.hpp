#pragma once

#include "ucp/clients/quirks.hpp"
#include "ucs/bytes.hpp"
#include "ucs/error.hpp"

#include <ucp/api/ucp.h>

#include <atomic>

namespace weft::ucp {

using ucs::Status;

/// Moves the bytes of a buffer that no transport can copy itself, in the order of their offsets.
/// `state` is whatever a cursor was opened with. Each open cursor holds a reference, and a client
/// holds one to its datatype, so it may destroy a type that is still in use.
class Packer {
public:
    Packer() = default;
    Packer(const Packer&) = delete;
    Packer& operator=(const Packer&) = delete;
    virtual ~Packer() = default;

    /// Gives how many bytes it packed. If that is none, `explain_failure` is next.
    virtual std::size_t pack(void* state, std::size_t offset,
                             std::span<std::byte> target) noexcept = 0;
    virtual Status unpack(void* state, std::size_t offset, ucs::Bytes source) noexcept = 0;

    /// Logs the cause, unless that is done, and gives its status.
    virtual Status explain_failure(std::size_t /*offset*/, std::size_t /*length*/) noexcept {
        return UCS_ERR_IO_ERROR;
    }

    /// Ends a cursor's use of it. All that was unpacked is then in the buffer.
    virtual Status finish(void* /*state*/) noexcept { return UCS_OK; }

    /// The fewest bytes that are worth a call, if that is more than a transport's least fragment.
    virtual std::size_t least_fragment() const noexcept { return 0; }

    void retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }

    void release() noexcept {
        if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1)
            delete this;
    }

    /// The handle is this object's address with a zero inserted; see
    /// `quirks::datatype_handle_zero_bit`.
    ucp_datatype_t handle(ucp_dt_type datatype_class) const noexcept {
        const std::uint64_t address = ucs::address_of(this);
        return (address & ~low_bits) << 1 | (address & low_bits) | datatype_class;
    }

    /// Null for a datatype that is a plain number.
    static Packer* from(ucp_datatype_t handle) noexcept {
        const std::uint64_t datatype_class = handle & UCP_DATATYPE_CLASS_MASK;
        if (datatype_class != UCP_DATATYPE_GENERIC && datatype_class != UCP_DATATYPE_STRIDED)
            return nullptr;
        const std::uint64_t bits = handle - datatype_class;
        return reinterpret_cast<Packer*>((bits & ~low_bits) >> 1 | (bits & low_bits));
    }

private:
    static constexpr std::uint64_t low_bits = (1UL << quirks::datatype_handle_zero_bit) - 1;

    std::atomic<std::size_t> references_{1};
};

} // namespace weft::ucp
