#pragma once

#include "uct/remote_access.hpp"

#include <sys/uio.h>

#include <span>

namespace weft::local {

using uct::Direction;

/// The memory at the other end of a single copy.
class AddressSpace {
public:
    /// Moves all the bytes, or gives an error. The two lists have the same total length.
    virtual uct::Status move(Direction direction, std::span<const iovec> local,
                             std::span<const iovec> remote) noexcept = 0;

    /// True once it is known that no move will work.
    virtual bool refused() const noexcept = 0;

    /// Whether the other side could still be writing to us.
    virtual bool alive() const noexcept = 0;

protected:
    ~AddressSpace() = default;
};

} // namespace weft::local
