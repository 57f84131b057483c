#pragma once

#include "ucs/fd.hpp"

#include <cstdint>

namespace weft::shm {

/// Wakes sleeping ports: a datagram socket in the abstract namespace, which leaves no file behind.
/// Its name comes from the port's cookie, and what is sent to it is never read.
class Doorbell {
public:
    /// Starts listening. Throws `ucs::Error`.
    void listen(std::uint64_t cookie);

    /// -1 unless listening.
    int fd() const noexcept { return listener_.get(); }

    /// Makes the descriptor unreadable again.
    void clear() const noexcept;

    /// So that a ring needs no new descriptor. Throws `ucs::Error`.
    void prepare_to_ring();

    /// Makes another port's descriptor readable. False if that is worth trying again.
    bool ring(std::uint64_t cookie) noexcept;

private:
    ucs::Fd listener_;
    ucs::Fd sender_;
};

} // namespace weft::shm
