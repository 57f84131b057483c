#pragma once

#include "ucp/datatype/layout.hpp"
#include "ucp/datatype/packer.hpp"

namespace weft::ucp {

/// A strided datatype. The state is the address of the buffer's first element.
class StridedType final : public Packer {
public:
    explicit StridedType(const Layout& of_one, std::size_t element_size = 1) noexcept
        : layout(of_one), element(element_size) {}

    /// Null for any other datatype.
    static StridedType* from(ucp_datatype_t handle) noexcept {
        return (handle & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_STRIDED
                   ? static_cast<StridedType*>(Packer::from(handle))
                   : nullptr;
    }

    /// The layout of `count` at `address`, which is to be read or `written`. Nothing, with one
    /// message logged, if there can be no such buffer.
    std::optional<Layout> place(std::uint64_t address, std::size_t count,
                                bool written) const noexcept;

    std::size_t pack(void* state, std::size_t offset,
                     std::span<std::byte> target) noexcept override {
        layout.pack(state, offset, target);
        return target.size();
    }

    Status unpack(void* state, std::size_t offset, ucs::Bytes source) noexcept override {
        layout.unpack(state, offset, source);
        return UCS_OK;
    }

    const Layout layout; ///< for a count of one
    const std::size_t element;
};

} // namespace weft::ucp
