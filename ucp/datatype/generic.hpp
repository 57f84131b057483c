#pragma once

#include "ucs/bytes.hpp"

#include <ucp/api/ucp.h>

#include <atomic>

namespace weft::ucp {

/// A datatype that the client packs and unpacks itself. The client holds one reference and each
/// open cursor another, so the client may destroy a type that is still in use.
class GenericType {
public:
    GenericType(const ucp_generic_dt_ops_t& operations, void* client_context) noexcept
        : ops(operations), context(client_context) {}

    void retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }

    void release() noexcept {
        if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1)
            delete this;
    }

    /// The handle is this object's address with a zero inserted as bit 31: MPICH leaks any handle
    /// whose low half is negative as an `int`.
    ucp_datatype_t handle() const noexcept {
        const std::uint64_t address = ucs::address_of(this);
        return (address & ~low_bits) << 1 | (address & low_bits) | UCP_DATATYPE_GENERIC;
    }

    static GenericType& from(ucp_datatype_t handle) noexcept {
        const std::uint64_t bits = handle & ~std::uint64_t{UCP_DATATYPE_CLASS_MASK};
        return *reinterpret_cast<GenericType*>((bits & ~low_bits) >> 1 | (bits & low_bits));
    }

    const ucp_generic_dt_ops_t ops;
    void* const context;

private:
    static constexpr std::uint64_t low_bits = 0x7fffffff;

    std::atomic<std::size_t> references_{1};
};

} // namespace weft::ucp
