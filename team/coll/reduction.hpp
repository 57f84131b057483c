#pragma once

#include <weft/collective.h>

#include <array>
#include <cstddef>

namespace weft::coll {

/// Stores `left op right` for each element in `size` bytes. The pointers need no alignment, and
/// `result` may equal either operand. Equal inputs give equal bits, in any padding too.
using Combine = void (*)(std::byte* result, const std::byte* left, const std::byte* right,
                         std::size_t size) noexcept;

struct TypeInfo {
    std::size_t size = 0;                      ///< a power of two, of at most half a cache line
    std::array<Combine, WEFT_OP_LAST> by_op{}; ///< null where it is not defined
};

/// For each `weft_type_t`, with the code that suits this processor.
using TypeTable = std::array<TypeInfo, WEFT_TYPE_LAST>;
TypeTable make_type_table() noexcept;

inline const TypeTable& types() noexcept {
    static const TypeTable table = make_type_table();
    return table;
}

/// Null if the operation is not defined for the type, or either is out of range.
inline Combine find_combine(weft_type_t type, weft_op_t op) noexcept {
    return type < WEFT_TYPE_LAST && op < WEFT_OP_LAST ? types()[type].by_op[op] : nullptr;
}

} // namespace weft::coll
