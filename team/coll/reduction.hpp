#pragma once

#include <weft/collective.h>

#include <cstddef>

namespace weft::coll {

/// Stores `left op right` for each element in `size` bytes. The pointers need no alignment, and
/// `result` may equal either operand. Equal inputs give equal bits, in any padding too.
using Combine = void (*)(std::byte* result, const std::byte* left, const std::byte* right,
                         std::size_t size) noexcept;

/// A power of two, of at most half a cache line. The type must be valid.
std::size_t size_of(weft_type_t type) noexcept;

/// Null if the operation is not defined for the type, or either is out of range.
Combine find_combine(weft_type_t type, weft_op_t op) noexcept;

} // namespace weft::coll
