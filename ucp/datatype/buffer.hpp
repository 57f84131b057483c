#pragma once

#include "ucs/slow_path.hpp"
#include "uct/accelerator.hpp"

#include <ucp/api/ucp.h>

namespace weft::ucp {

/// A caller's buffer, as the caller describes it.
struct Buffer {
    void* base = nullptr;
    std::size_t count = 0;
    ucp_datatype_t datatype = ucp_dt_make_contig(1);
    ucs_memory_type_t memory = UCS_MEMORY_TYPE_HOST;

    unsigned datatype_class() const noexcept { return datatype & UCP_DATATYPE_CLASS_MASK; }

    /// Any other type may mean "find out": the number of `UCS_MEMORY_TYPE_UNKNOWN` has grown with
    /// the API, and older clients' numbers for it now name other types.
    bool names_accelerator() const noexcept {
        return memory == UCS_MEMORY_TYPE_CUDA || memory == UCS_MEMORY_TYPE_CUDA_MANAGED ||
               memory == UCS_MEMORY_TYPE_ROCM || memory == UCS_MEMORY_TYPE_ZE_DEVICE;
    }

    /// Whether it is in host memory, with no need to ask a driver.
    [[gnu::always_inline]] bool is_surely_on_host() const noexcept {
        return memory == UCS_MEMORY_TYPE_HOST ||
               (!names_accelerator() &&
                !ucs::has_slow_path_reason(ucs::SlowPathReason::find_memory_type));
    }

    /// Gives the length if the buffer is valid and is plain bytes in host memory.
    [[gnu::always_inline]] bool is_plain(std::size_t& length) const noexcept {
        return is_contiguous(length) && (is_surely_on_host() || is_found_on_host(base, memory));
    }

    [[gnu::always_inline]] bool is_contiguous(std::size_t& length) const noexcept {
        return datatype_class() == UCP_DATATYPE_CONTIG &&
               !__builtin_mul_overflow(count, datatype >> UCP_DATATYPE_SHIFT, &length) &&
               (base != nullptr || length == 0);
    }

    /// The length if it is contiguous, or else zero.
    std::size_t contiguous_length() const noexcept {
        return datatype_class() == UCP_DATATYPE_CONTIG ? count * (datatype >> UCP_DATATYPE_SHIFT)
                                                       : 0;
    }

    /// Where one of its addresses is. Nothing if no working driver serves the type that it names.
    std::optional<uct::Location> locate(const void* address) const noexcept;
    const char* why_unserved() const noexcept;

private:
    // By value, so that a buffer can stay in registers.
    [[gnu::cold]] static bool is_found_on_host(const void* base, ucs_memory_type_t memory) noexcept;
};

/// From now on, has each buffer without a type looked up, if a driver is loaded.
void start_finding_memory_types() noexcept;

} // namespace weft::ucp
