#pragma once

#include "transports/local/address_space.hpp"

#include <algorithm>
#include <cstring>

namespace weft::local {

/// This process's own memory.
class OwnSpace final : public AddressSpace {
public:
    uct::Status move(Direction direction, std::span<const iovec> local,
                     std::span<const iovec> remote) noexcept override {
        const bool reading = direction == Direction::read;
        const iovec* from = (reading ? remote : local).data();
        std::size_t taken = 0;
        for (const iovec& to : reading ? local : remote) {
            for (std::size_t given = 0; given < to.iov_len;) {
                const std::size_t size = std::min(to.iov_len - given, from->iov_len - taken);
                std::memmove(static_cast<std::byte*>(to.iov_base) + given,
                             static_cast<const std::byte*>(from->iov_base) + taken, size);
                given += size;
                taken += size;
                if (taken == from->iov_len) {
                    ++from;
                    taken = 0;
                }
            }
        }
        return UCS_OK;
    }

    bool refused() const noexcept override { return false; }
    bool alive() const noexcept override { return true; }
};

} // namespace weft::local
