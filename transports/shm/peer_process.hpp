#pragma once

#include "transports/local/address_space.hpp"
#include "transports/shm/segment.hpp"
#include "ucs/clock.hpp"

namespace weft::shm {

/// A peer's memory, through `process_vm_readv` and `process_vm_writev`.
///
/// A PID may come from another namespace, or have been reused. So nothing is copied unless the
/// port's cookie was read from that PID moments before.
class PeerProcess final : public local::AddressSpace {
public:
    PeerProcess(const PortCard& card, ucs::SysvId token) noexcept
        : pid_(card.pid), token_(token), cookie_(card.cookie),
          cookie_address_(card.cookie_address) {}

    uct::Status move(local::Direction direction, std::span<const iovec> local,
                     std::span<const iovec> remote) noexcept override;
    bool refused() const noexcept override { return refused_; }
    bool alive() const noexcept override { return ucs::SysvMapping::exists(token_); }

private:
    bool prove() noexcept;
    void refuse(int error) noexcept;

    pid_t pid_;
    ucs::SysvId token_;
    std::uint64_t cookie_;
    std::uint64_t cookie_address_;
    ucs::Time proof_expires_{};
    bool refused_ = false;
};

/// Lets the processes of this job, and no others, copy to and from this one where Yama would
/// otherwise forbid it.
void allow_single_copy_by_siblings();

/// Why this process can't take part in single copy at all; empty if nothing is known to stop it.
std::string single_copy_obstacle(bool siblings_allowed);

} // namespace weft::shm
