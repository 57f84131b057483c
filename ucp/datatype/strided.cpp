#include "ucp/datatype/strided.hpp"

#include "ucs/log.hpp"

namespace weft::ucp {

std::optional<Layout> StridedType::place(std::uint64_t address, std::size_t count,
                                         bool written) const noexcept {
    const std::optional<Layout> all = layout.repeated(count);
    if (all && all->size() == 0)
        return all;
    if (address == 0)
        WEFT_LOG(error, "a strided buffer is a null pointer; give its first element's address");
    else if (!all || address < all->before() || address - all->before() > SIZE_MAX - all->reach())
        WEFT_LOG(error,
                 "{} of a strided datatype at {:#x} don't fit in memory; check the count and the "
                 "strides, which are in bytes",
                 count, address);
    else if (written && all->overlaps())
        WEFT_LOG(error,
                 "{} of a strided datatype overlap, so they can be sent but not received; make "
                 "each stride at least as long as what it repeats",
                 count);
    else
        return all;
    return std::nullopt;
}

} // namespace weft::ucp
